apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.samples.keelson.dev
spec:
  group: samples.keelson.dev
  names: {kind: Greeting, plural: greetings, singular: greeting}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Reconciled by, type: string, jsonPath: .status.reconciledBy}
      schema:
        openAPIV3Schema:
          description: A wish to have somebody greeted.
          type: object
          properties:
            spec:
              type: object
              required: [name]
              properties:
                name: {type: string, description: Whom to greet.}
                language: {type: string, description: A language from a Phrasebook in this namespace.}
            status:
              type: object
              properties:
                message: {type: string, description: The greeting.}
                reconciledBy: {type: string, description: The operator version that wrote this.}
