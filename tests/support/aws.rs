//! The AWS controllers of the real data.

use serde_json::json;

use super::{Bundle, Namespace};

/// The newest bundles of twenty of them. S3, SQS and SNS are left for other tests.
pub fn twenty_aws_controllers() -> Vec<Bundle> {
    let services = "acm acmpca apigateway apigatewayv2 applicationautoscaling athena cloudfront \
                    cloudtrail cloudwatch cloudwatchlogs dynamodb ec2 ecr ecs efs eks iam kms \
                    lambda rds";
    let newest = |service| Bundle::newest(&format!("ack-{service}-controller"));
    services.split(' ').map(newest).collect()
}

impl Namespace {
    /// Creates the ConfigMap that an AWS controller requires, as its manual asks of an admin.
    #[track_caller]
    pub fn configure_aws(&self, controller: &Bundle) {
        let name = controller.package.replace("-controller", "-user-config");
        let variables = json!({
            "ACK_ENABLE_DEVELOPMENT_LOGGING": "false",
            "ACK_LOG_LEVEL": "info",
            "ACK_RESOURCE_TAGS": "team=test",
            "ACK_WATCH_NAMESPACE": "",
            "AWS_ENDPOINT_URL": "",
            "AWS_REGION": "eu-west-1",
            "ENABLE_CARM": "true",
            "ENABLE_LEADER_ELECTION": "false",
            "FEATURE_GATES": "",
            "LEADER_ELECTION_NAMESPACE": "",
            "RECONCILE_DEFAULT_MAX_CONCURRENT_SYNCS": "1",
        });
        self.config_map(&name, variables);
    }
}
