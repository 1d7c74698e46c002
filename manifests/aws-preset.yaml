# A preset for the AWS controllers (ACK). Set the account and the region, apply it in the
# controllers' namespace, and add `preset: aws` to each Subscription's spec. See docs/aws.md.
# The other values are the defaults of ACK's own Helm charts.
apiVersion: v1
kind: ConfigMap
metadata:
  name: aws
data:
  config: |
    # Each controller gets the IAM role that is named after its package, such as ack-s3-controller.
    # With EKS Pod Identity, remove this.
    serviceAccountAnnotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/${package}
    configMaps:
      # With no name, this fills the ConfigMap that each controller requires.
      - data:
          AWS_REGION: us-east-1
          # Add your own tags after these.
          ACK_RESOURCE_TAGS: services.k8s.aws/controller-version=%CONTROLLER_SERVICE%-%CONTROLLER_VERSION%,services.k8s.aws/namespace=%K8S_NAMESPACE%
          AWS_ENDPOINT_URL: ""
          ACK_WATCH_NAMESPACE: ""
          ACK_LOG_LEVEL: info
          ACK_ENABLE_DEVELOPMENT_LOGGING: "false"
          # Without this a controller ignores namespaces' annotations, their deletion policy too.
          ENABLE_CARM: "true"
          ENABLE_LEADER_ELECTION: "false"
          LEADER_ELECTION_NAMESPACE: ""
          RECONCILE_DEFAULT_MAX_CONCURRENT_SYNCS: "1"
          FEATURE_GATES: ""
