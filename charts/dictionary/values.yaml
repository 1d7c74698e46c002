# The tag is the chart's version.
image: registry.example/samples/operator
# The name under which the operator signs its work.
identity: dictionary
# Makes the operator fail every Phrasebook, though its pod is ready.
faulty: false
