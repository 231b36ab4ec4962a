apiVersion: v2
name: store
description: What ordinary charts have besides a Deployment.
version: 1.0.0
