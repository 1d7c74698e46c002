apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: phrasebooks.samples.keelson.dev
spec:
  group: samples.keelson.dev
  names: {kind: Phrasebook, plural: phrasebooks, singular: phrasebook}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Languages, type: string, jsonPath: .status.languages}
        - {name: Reconciled by, type: string, jsonPath: .status.reconciledBy}
      schema:
        openAPIV3Schema:
          description: How to say hello in several languages.
          type: object
          properties:
            spec:
              type: object
              required: [phrases]
              properties:
                phrases:
                  description: The word for hello, by language.
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                languages: {type: array, items: {type: string}, description: The languages in this book.}
                reconciledBy: {type: string, description: The operator version that wrote this.}
