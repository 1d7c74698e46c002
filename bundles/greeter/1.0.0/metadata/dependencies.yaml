dependencies:
  - type: olm.package
    value: {packageName: phrasebook, version: ">=1.0.0 <2.0.0"}
