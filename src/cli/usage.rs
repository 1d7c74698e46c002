//! `keelson usage`.

use anyhow::Result;
use serde_json::json;

use super::connection::{Scope, within};
use super::format::{Data, Table};
use super::output::{self, harmless};
use super::screen::{Span, row};
use crate::admin::{self, OperatorUsage};
use crate::wording::some_of;

/// Count each operator's pods, requested CPU and memory, and custom resources by namespace
///
/// Pods are the operator's own, and not those that it makes for its custom resources. What you may
/// not list is left out, with a warning.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson usage -A
  keelson usage -A -o csv > usage.csv")]
pub struct Command {
    /// Print each kind of custom resource too, or data for programs
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Wide,
    Json,
    Yaml,
    Csv,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let (api, scope) = self.scope.open().await?;
        let usage = admin::usage(&api, scope.as_deref()).await?;
        output::warn_of(&usage.gaps);
        let data = json!({"items": usage.operators, "gaps": usage.gaps});
        let table = Table {
            has_namespaces: scope.is_none(),
            headings: &["NAME", "PODS", "CPU", "MEMORY", "RESOURCES", "BY NAMESPACE"],
            wide: if self.output == Some(Format::Wide) { &["BY CRD"] } else { &[] },
            none: format!("No operators {}.", within(&scope)),
        };
        match self.output {
            Some(Format::Json) => Data::Json.print(&data),
            Some(Format::Yaml) => Data::Yaml.print(&data),
            Some(Format::Csv) => output::result(as_csv(&usage.operators)?.trim_end()),
            Some(Format::Wide) | None => table.print(usage.operators.iter().map(cells).collect()),
        }
    }
}

fn cells(operator: &OperatorUsage) -> Vec<Span> {
    let by_namespace = operator.count_by(|it| match it.namespace.as_str() {
        "" => "(cluster)",
        namespace => namespace,
    });
    let listed = |counts: Vec<(&str, u64)>| {
        some_of(counts.iter().map(|(name, count)| format!("{name}={count}")), 5)
    };
    row![
        &operator.namespace,
        &operator.name,
        operator.pods.to_string(),
        format!("{}m", operator.cpu_millicores),
        format!("{}Mi", operator.memory_bytes.div_ceil(1 << 20)),
        operator.total().to_string(),
        listed(by_namespace),
        listed(operator.count_by(|it| &it.resource)),
    ]
}

/// A line for each operator, and one for each of its counts. No figure is repeated, so that the sum
/// of any column is right.
fn as_csv(operators: &[OperatorUsage]) -> Result<String> {
    let mut table = csv::Writer::from_writer(Vec::new());
    let headings =
        "namespace,name,package,pods,cpu_millicores,memory_bytes,resource,resource_namespace,count";
    table.write_record(headings.split(','))?;
    let blank = <[String; 3]>::default();
    for operator in operators {
        let names = [&operator.namespace, &operator.name, &operator.package].map(|it| as_text(it));
        let figures = [operator.pods, operator.cpu_millicores, operator.memory_bytes];
        let figures = figures.map(|it| it.to_string());
        table.write_record([&names, &figures, &blank].into_iter().flatten())?;
        for it in &operator.resources {
            let count = [as_text(&it.resource), as_text(&it.namespace), it.count.to_string()];
            table.write_record([&names, &blank, &count].into_iter().flatten())?;
        }
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

/// `text` as a cell that no spreadsheet takes for a formula, even one that splits at semicolons.
fn as_text(text: &str) -> String {
    let guarded =
        |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            true => format!("'{part}"),
            false => part.into(),
        };
    Vec::from_iter(harmless(text).split(';').map(guarded)).join(";")
}
