apiVersion: v2
name: sign
description: The least that Helm can install, upgrade and roll back.
version: 1.0.0
