//! The dependency and ownership graph: operators in one column, and their APIs in the next.
//!
//! Requirements arch between operators on the left, so that no edge runs through a box however
//! many operators there are.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::relations::Operator;
use super::{figure, fitted};
use crate::web::address;
use crate::wording::some_of;

const ROW: usize = 62;
const BOX_HEIGHT: usize = 48;

/// A left edge, a width, and how many characters fit.
type Column = (usize, usize, usize);
const OPERATORS: Column = (110, 320, 38);
const APIS: Column = (540, 480, 60);

fn middle(row: usize) -> usize {
    row * ROW + ROW / 2
}

/// Some kinds of one API group. Operators that own the same kinds share the box.
type Kinds<'a> = (&'a String, &'a BTreeSet<String>);

#[derive(Default)]
struct Layout<'a> {
    /// Each operator's row.
    rows: Vec<usize>,
    apis: Vec<(Kinds<'a>, usize)>,
    /// From an operator's row to an API's.
    owns: Vec<(usize, usize)>,
    height: usize,
}

fn lay_out(operators: &[Operator]) -> Layout<'_> {
    let mut layout = Layout::default();
    for operator in operators {
        let row = layout.height;
        for kinds in &operator.owns {
            let placed = layout.apis.iter().find(|(other, _)| *other == kinds).map(|it| it.1);
            layout.owns.push((row, placed.unwrap_or(layout.height)));
            if placed.is_none() {
                layout.apis.push((kinds, layout.height));
                layout.height += 1;
            }
        }
        layout.rows.push(row);
        layout.height = layout.height.max(row + 1);
    }
    layout
}

pub fn draw(operators: &[Operator]) -> Markup {
    let Layout { rows, apis, owns, height } = lay_out(operators);
    let requires = operators.iter().zip(&rows).flat_map(|(operator, &from)| {
        operator.needs.iter().filter_map(|need| rows.get(need.provider?)).map(move |&to| (from, to))
    });
    let requires: BTreeSet<_> = requires.filter(|(from, to)| from != to).collect();
    let (start, end) = (OPERATORS.0 + OPERATORS.1, APIS.0);
    let bend = start.midpoint(end);
    let content = html! {
        @for (from, to) in owns {
            @let (from, to) = (middle(from), middle(to));
            path.owns d=(format!("M{start} {from}C{bend} {from} {bend} {to} {end} {to}")) {}
        }
        @for (from, to) in requires {
            path.arrow.requires d=(arc(OPERATORS.0 - 1, (middle(from) + 8, middle(to) - 8))) {}
        }
        @for (operator, &row) in operators.iter().zip(&rows) {
            a.operator.unmet[operator.is_wanting()]
                href=(address::operator(&operator.namespace, &operator.csv)) {
                (labelled(OPERATORS, row, &operator.label, &operator.namespace))
            }
        }
        @for ((group, kinds), row) in apis {
            g.api { (labelled(APIS, row, &some_of(kinds, 3), group)) }
        }
    };
    let size = (APIS.0 + APIS.1 + 2, height * ROW);
    figure("Operators, what they require and what they own", size, content)
}

/// A curve between two heights at `x`, which bulges to the left: the longer, the further.
fn arc(x: usize, (from, to): (usize, usize)) -> String {
    let span = from.abs_diff(to) as f64;
    let control = x as f64 * (1.0 - 1.25 * span / (span + 160.0));
    format!("M{x} {from}C{control:.0} {from} {control:.0} {to} {x} {to}")
}

fn labelled((x, width, characters): Column, row: usize, name: &str, remark: &str) -> Markup {
    let y = middle(row);
    html! {
        title { (name) " in " (remark) }
        rect x=(x) y=(y - BOX_HEIGHT / 2) width=(width) height=(BOX_HEIGHT) rx="8" {}
        text x=(x + 14) y=(y - 3) { (fitted(name, characters)) }
        text.remark x=(x + 14) y=(y + 14) { (fitted(remark, characters)) }
    }
}
