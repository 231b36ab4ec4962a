apiVersion: v2
name: shop
description: What a tenant installs. Its page is made of its ConfigMap, its Secret and its edition.
version: 1.0.0
