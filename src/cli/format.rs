//! The `-o` flag of the commands that read a cluster.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::fleet::Answers;
use super::output;
use super::screen::{self, STRONG, Span};
use crate::content::document::{self, printable};
use crate::json::escaping;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Data {
    Json,
    Yaml,
}

impl Data {
    pub fn text(self, value: &impl Serialize) -> Result<String> {
        let value = serde_json::to_value(value)?;
        if self == Self::Yaml {
            let yaml = document::to_yaml(&value)?;
            // JSON is YAML too, and can escape any character.
            if !yaml.contains(steers_terminal) {
                return Ok(yaml.trim_end_matches('\n').into());
            }
        }
        // JSON's own rules leave some of the characters that terminals obey as they are.
        Ok(escaping(&serde_json::to_string_pretty(&value)?, steers_terminal))
    }

    pub fn print(self, value: &impl Serialize) -> Result<()> {
        output::result(self.text(value)?)
    }
}

/// For the commands that need no cluster.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

fn steers_terminal(character: char) -> bool {
    let is_ordinary = matches!(character, '\n' | ' '..='~');
    !is_ordinary && !printable(&character.to_string()).starts_with(character)
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Wide,
    Json,
    Yaml,
}

// A doc comment here would become the help's text.
#[derive(clap::Args)]
pub struct Listing {
    /// Print more columns, or data for programs
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Format>,
}

/// The columns of a list.
pub struct Table {
    /// Whether the first column, `NAMESPACE`, is shown.
    pub has_namespaces: bool,
    pub headings: &'static [&'static str],
    /// The further columns of `-o wide`.
    pub wide: &'static [&'static str],
    /// What to say in place of an empty table.
    pub none: String,
}

impl Listing {
    /// `row` gives every cell: the namespace, the usual ones, and the wide ones.
    pub fn print<T: Serialize>(
        &self,
        items: &[T],
        table: Table,
        row: impl Fn(&T) -> Vec<Span>,
    ) -> Result<()> {
        let wide = match self.output {
            Some(Format::Json) => return Data::Json.print(&json!({"items": items})),
            Some(Format::Yaml) => return Data::Yaml.print(&json!({"items": items})),
            Some(Format::Wide) => table.wide,
            None => &[],
        };
        Table { wide, ..table }.print(items.iter().map(row).collect())
    }
}

impl Listing {
    /// Likewise for what one or several clusters gave. It fails afterwards if one gave nothing.
    pub fn print_all<T: Serialize>(
        &self,
        answers: &Answers<Vec<T>>,
        table: Table,
        row: impl Fn(&T) -> Vec<Span>,
    ) -> Result<()> {
        let items = answers.items(Vec::as_slice);
        if !answers.are_several {
            return self.print(&items, table, |it| row(it.item));
        }
        let data = || json!({"items": items, "errors": answers.failures()});
        let rows = || items.iter().map(|it| (it.context, row(it.item))).collect();
        match self.output {
            Some(Format::Json) => Data::Json.print(&data()),
            Some(Format::Yaml) => Data::Yaml.print(&data()),
            Some(Format::Wide) => table.print_in_contexts(rows()),
            None => Table { wide: &[], ..table }.print_in_contexts(rows()),
        }?;
        answers.check()
    }
}

impl Table {
    pub fn print(self, rows: Vec<Vec<Span>>) -> Result<()> {
        self.print_in_contexts(rows.into_iter().map(|row| (None, row)).collect())
    }

    /// With a first column for the contexts, if the rows have any.
    pub fn print_in_contexts(self, rows: Vec<(Option<&str>, Vec<Span>)>) -> Result<()> {
        if rows.is_empty() {
            output::note(self.none);
            return Ok(());
        }
        let headings = ["NAMESPACE"].iter().chain(self.headings).chain(self.wide);
        let headings = Vec::from_iter(headings.map(|heading| Span(STRONG, (*heading).into())));
        let (hidden, count) = (usize::from(!self.has_namespaces), headings.len());
        let first = (rows[0].0.map(|_| Span(STRONG, "CONTEXT".into())), headings);
        let rows = rows.into_iter().map(|(context, row)| (context.map(Span::from), row));
        screen::columns(std::iter::once(first).chain(rows).map(|(context, row)| {
            context.into_iter().chain(row.into_iter().take(count).skip(hidden)).collect()
        }))
    }
}
