apiVersion: v2
name: beacon
version: 0.3.0
description: An operator that is installed with Helm.
