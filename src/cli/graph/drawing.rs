//! A labelled graph, written as a terminal tree, DOT or Mermaid. Labels stay text in each.

use std::collections::{HashMap, HashSet};

use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::content::document::printable;

/// Past this width a tree stops indenting, so that its size stays linear.
const MAX_INDENT_BYTES: usize = 200;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Tree,
    Dot,
    Mermaid,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Faint,
    Conflict,
}

/// The shape of the terminal tree.
pub enum Layout {
    /// Each node beneath the one that points to it.
    Nested,
    /// Under this title, one line for each node with its edges: a long chain would nest too deep.
    List(String),
}

struct Label {
    text: String,
    style: Style,
}

pub struct Drawing {
    layout: Layout,
    graph: DiGraph<Label, Label>,
    nodes: HashMap<String, NodeIndex>,
}

impl Drawing {
    pub fn new(layout: Layout) -> Self {
        Self { layout, graph: DiGraph::new(), nodes: HashMap::new() }
    }

    /// The node with this text, which is added if there is none yet.
    pub fn node(&mut self, text: &str, style: Style) -> NodeIndex {
        *self.nodes.entry(text.to_owned()).or_insert_with(|| {
            let text = printable(text);
            self.graph.add_node(Label { text, style })
        })
    }

    pub fn edge(&mut self, from: NodeIndex, to: NodeIndex, text: &str, style: Style) {
        let text = printable(text);
        self.graph.add_edge(from, to, Label { text, style });
    }

    pub fn render(&self, format: Format) -> String {
        let lines = match (format, &self.layout) {
            (Format::Tree, Layout::Nested) => self.nested(),
            (Format::Tree, Layout::List(title)) => self.list(title),
            (Format::Dot, _) => self.dot(),
            (Format::Mermaid, _) => self.mermaid(),
        };
        lines.join("\n")
    }

    /// In the order they were added.
    fn edges(&self, node: NodeIndex) -> Vec<EdgeReference<'_, Label>> {
        let mut edges: Vec<_> = self.graph.edges(node).collect();
        edges.reverse();
        edges
    }

    fn marked(&self, node: NodeIndex) -> String {
        let Label { text, style } = &self.graph[node];
        match style {
            Style::Conflict => format!("✗ {text}"),
            _ => text.clone(),
        }
    }

    fn list(&self, title: &str) -> Vec<String> {
        let mut lines = vec![printable(title)];
        for node in self.graph.node_indices() {
            let is_last = node.index() + 1 == self.graph.node_count();
            let mut line = format!("{} {}", branch(is_last), self.marked(node));
            for (place, edge) in self.edges(node).iter().enumerate() {
                let (target, how) = (&self.graph[edge.target()].text, &edge.weight().text);
                let joint = if place == 0 { " →" } else { "," };
                line.push_str(&format!("{joint} {target} [{how}]"));
            }
            lines.push(line);
        }
        lines
    }

    fn nested(&self) -> Vec<String> {
        let (mut lines, mut seen) = (Vec::new(), HashSet::new());
        for root in self.graph.node_indices() {
            if seen.contains(&root) {
                continue;
            }
            // Each item is a node, the start of its line, and the indent of its children.
            let mut stack = vec![(root, String::new(), String::new())];
            while let Some((node, start, indent)) = stack.pop() {
                let edges = self.edges(node);
                if !seen.insert(node) && !edges.is_empty() {
                    lines.push(format!("{start}{} (see above)", self.marked(node)));
                    continue;
                }
                lines.push(format!("{start}{}", self.marked(node)));
                for (place, edge) in edges.iter().rev().enumerate() {
                    let start = format!("{indent}{} {} → ", branch(place == 0), edge.weight().text);
                    let deeper = match place {
                        _ if indent.len() > MAX_INDENT_BYTES => "",
                        0 => "   ",
                        _ => "│  ",
                    };
                    stack.push((edge.target(), start, format!("{indent}{deeper}")));
                }
            }
        }
        lines
    }

    fn dot(&self) -> Vec<String> {
        let attributes = |Label { text, style }: &Label| {
            let text = text.replace('\\', r"\\").replace('"', r#"\""#).replace('&', "&amp;");
            let style = match style {
                Style::Plain => "",
                Style::Faint => ", style=dashed",
                Style::Conflict => ", style=bold, color=red, fontcolor=red",
            };
            format!("[label=\"{text}\"{style}];")
        };
        let mut lines = vec!["digraph {\n  rankdir=LR;\n  node [shape=box];".to_owned()];
        for node in self.graph.node_indices() {
            lines.push(format!("  n{} {}", node.index(), attributes(&self.graph[node])));
        }
        for edge in self.graph.edge_references() {
            let (from, to) = (edge.source().index(), edge.target().index());
            lines.push(format!("  n{from} -> n{to} {}", attributes(edge.weight())));
        }
        lines.push("}".to_owned());
        lines
    }

    fn mermaid(&self) -> Vec<String> {
        let mut lines = vec![
            "flowchart LR".to_owned(),
            "  classDef faint stroke-dasharray:4".to_owned(),
            "  classDef conflict stroke:red,stroke-width:3px".to_owned(),
        ];
        for node in self.graph.node_indices() {
            let Label { text, style } = &self.graph[node];
            let class = match style {
                Style::Plain => "",
                Style::Faint => ":::faint",
                Style::Conflict => ":::conflict",
            };
            lines.push(format!("  n{}[\"{}\"]{class}", node.index(), entities(text)));
        }
        for edge in self.graph.edge_references() {
            let Label { text, style } = edge.weight();
            let arrow = match style {
                Style::Plain => "-->",
                Style::Faint => "-.->",
                Style::Conflict => "==>",
            };
            let (from, to) = (edge.source().index(), edge.target().index());
            lines.push(format!("  n{from} {arrow}|\"{}\"| n{to}", entities(text)));
        }
        lines
    }
}

fn branch(is_last: bool) -> &'static str {
    if is_last { "└─" } else { "├─" }
}

/// Mermaid reads HTML, Markdown and its own directives even inside quotes.
fn entities(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || " .,-+=/()".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
