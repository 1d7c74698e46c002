apiVersion: v2
name: dictionary
description: The sample operator for Phrasebooks as a Helm chart, in an API group of its own.
version: 1.0.0
