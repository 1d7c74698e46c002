# A preset for the Helm charts of the AWS controllers (ACK). Set the account and the region, apply it in
# the controllers' namespace, and add `preset: aws-charts` to each Subscription's spec. See docs/aws.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: aws-charts
data:
  config: |
    # Each controller gets the IAM role that is named after its chart, such as ack-s3-chart.
    # With EKS Pod Identity, remove this.
    serviceAccountAnnotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/ack-${package}
    values:
      aws:
        region: us-east-1
