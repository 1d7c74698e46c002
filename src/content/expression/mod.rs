//! Untrusted CEL rules and regular expressions, from constraints and CRDs, with bounded work.
//!
//! The interpreter has no limit of its own. Each variable read is therefore wrapped in a call that
//! pays for the size of the value, and each turn of a loop pays for the length of the rule. No
//! standard function makes much more than it is given, so that bounds both time and memory.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::{fmt, thread};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::parser::Parser;
use cel::{Context, Env, ExecutionError, IdedExpr, Value};
use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};
use regex_automata::nfa::thompson::NFA;

use crate::content::version;

const MAX_RULE_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 32;
const PARSER_STACK_BYTES: usize = 32 << 20;
const MAX_PATTERN_BYTES: usize = 1 << 18;
const MAX_PATTERNS: usize = 16;
/// What one evaluation may spend. A unit is about ten nanoseconds.
const FUEL: usize = 1_000_000;
const STATES_PER_UNIT: usize = 4;
const VALUE_COST: usize = 8;

/// Names that no rule can spell.
const READ: &str = "@read";
const TURN: &str = "@turn";
const MATCHES: &str = "@matches";

/// A CEL rule about one value, which may go by several names.
pub struct Expression {
    source: String,
    names: &'static [&'static str],
    tree: IdedExpr,
    functions: Context<'static, 'static>,
    fuel: Fuel,
}

#[derive(Clone, Default)]
struct Fuel(Arc<AtomicUsize>);

impl Fuel {
    fn burn(&self, units: usize) -> Result<(), ExecutionError> {
        let left = self.0.load(Relaxed).saturating_sub(units);
        self.0.store(left, Relaxed);
        match left {
            0 => Err(ExecutionError::function_error("rule", "too much work")),
            _ => Ok(()),
        }
    }
}

impl Expression {
    pub fn compile(source: &str, names: &'static [&'static str]) -> Result<Self, String> {
        if source.len() > MAX_RULE_BYTES {
            return Err(format!("a CEL rule may have at most {MAX_RULE_BYTES} bytes"));
        }
        let mut tree = parse(source)?;
        meter(&mut tree, &mut names.iter().map(|name| (*name).to_owned()).collect());
        let fuel = Fuel::default();
        let functions = functions(&fuel, source.len()).map_err(|error| error.to_string())?;
        Ok(Self { source: source.to_owned(), names, tree, functions, fuel })
    }

    pub fn reads_its_input(&self) -> bool {
        let references = self.tree.references();
        self.names.iter().any(|name| references.has_variable(name))
    }

    /// The verdict, and the work it took. There is none after an error, past the limit on work, or
    /// if the result is no boolean.
    pub fn evaluate(&self, input: &serde_json::Value) -> (Option<bool>, usize) {
        let input = convert(input);
        let setup = self.source.len() + size(&input);
        let mut scope = self.functions.new_inner_scope();
        self.names.iter().for_each(|name| scope.add_variable_from_value(*name, input.clone()));
        self.fuel.0.store(FUEL, Relaxed);
        let result = scope.resolve(&self.tree);
        let left = self.fuel.0.load(Relaxed);
        let verdict = match result {
            Ok(Value::Bool(verdict)) if left > 0 => Some(verdict),
            _ => None,
        };
        (verdict, setup + FUEL - left)
    }
}

/// On a thread of its own: the parser can overflow an ordinary stack within its limit on depth.
fn parse(source: &str) -> Result<IdedExpr, String> {
    let parse = || {
        let parsed = Parser::new().max_recursion_depth(MAX_DEPTH).parse(source);
        parsed.map_err(|all| all.errors.into_iter().next().map(|first| first.msg))
    };
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let parser = parser.spawn_scoped(scope, parse).map_err(|error| error.to_string())?;
        parser.join().unwrap_or(Err(None))
    });
    parsed
        .map_err(|fault| format!("invalid CEL rule: {}", fault.as_deref().unwrap_or("unreadable")))
}

/// A pattern in Go's syntax, where `\d` and `\w` are ASCII. None if it is invalid or too large.
pub fn pattern(source: &str) -> Option<Regex> {
    let between_backslashes = source.split(r"\\");
    let ascii = |part: &str| part.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]");
    let source = Vec::from_iter(between_backslashes.map(ascii)).join(r"\\");
    let mut builder = RegexBuilder::new(&source);
    builder.size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES).build().ok()
}

/// Unlike the crate's own conversion, this makes whole numbers `int`, as Kubernetes does.
fn convert(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Value::Int(whole),
            None => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => text.clone().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(convert).collect())),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name.clone(), convert(value)));
            HashMap::<_, _>::from_iter(fields).into()
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

fn functions(
    fuel: &Fuel,
    rule_length: usize,
) -> Result<Context<'static, 'static>, cel::DeclarationError> {
    static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));
    let mut context = Context::with_env(Arc::clone(&STANDARD));
    context.add_function("semver_compare", semver_compare)?;
    let tank = fuel.clone();
    context.add_function(READ, move |value: Value| tank.burn(size(&value)).map(|()| value))?;
    let tank = fuel.clone();
    context.add_function(TURN, move |go_on: bool| tank.burn(rule_length).map(|()| go_on))?;
    let (tank, patterns) = (fuel.clone(), Mutex::new(HashMap::new()));
    context.add_function(MATCHES, move |text: Arc<String>, pattern: Arc<String>| {
        matches(&text, &pattern, &mut patterns.lock(), &tank)
    })?;
    Ok(context)
}

/// As OLM's: -1, 0 or 1, for versions that may be short, start with `v`, or be numbers.
fn semver_compare(a: Value, b: Value) -> Result<i64, ExecutionError> {
    let parse = |value: Value| {
        let text = match value {
            Value::String(text) => text.to_string(),
            Value::Int(number) => number.to_string(),
            Value::UInt(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            _ => String::new(),
        };
        version::parse_tolerant(&text)
            .ok_or_else(|| ExecutionError::function_error("semver_compare", "not a version"))
    };
    Ok(parse(a)?.cmp_precedence(&parse(b)?) as i64)
}

/// Stands in for the standard `matches`, which compiles its pattern on every call, at any size.
fn matches(
    text: &str,
    source: &str,
    compiled: &mut HashMap<String, (Regex, usize)>,
    fuel: &Fuel,
) -> Result<bool, ExecutionError> {
    // At worst each byte passes through each state, and a short pattern can have thousands.
    let run = |(regex, states): &(Regex, usize)| {
        fuel.burn(text.len().saturating_mul(1 + states / STATES_PER_UNIT))
            .map(|()| regex.is_match(text))
    };
    if let Some(known) = compiled.get(source) {
        return run(known);
    }
    fuel.burn(FUEL / (MAX_PATTERNS + 4))?;
    let new = pattern(source).and_then(|regex| {
        let states = NFA::new(regex.as_str()).ok()?.states().len();
        Some((regex, states))
    });
    let new = new.ok_or_else(|| ExecutionError::function_error("matches", "bad pattern"))?;
    let found = run(&new);
    if compiled.len() < MAX_PATTERNS {
        compiled.insert(source.to_owned(), new);
    }
    found
}

fn size(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len() / 4,
        Value::Bytes(bytes) => bytes.len() / 4,
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(map) => map.map.iter().map(|(key, value)| size(&key.into()) + size(value)).sum(),
        _ => 0,
    };
    VALUE_COST + content
}

/// Makes `node` pay for its work. `variables` are those in scope.
fn meter(node: &mut IdedExpr, variables: &mut Vec<String>) {
    match &mut node.expr {
        Expr::Ident(name) if variables.contains(name) => wrap(node, READ),
        Expr::Select(select) => meter(&mut select.operand, variables),
        Expr::List(list) => (list.elements.iter_mut()).for_each(|item| meter(item, variables)),
        Expr::Call(call) => {
            if call.func_name == "matches" {
                call.func_name = MATCHES.to_owned();
                call.args.splice(..0, call.target.take().map(|text| *text));
            }
            let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
            operands.for_each(|operand| meter(operand, variables));
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    meter(&mut entry.key, variables);
                    meter(&mut entry.value, variables);
                }
            }
        }
        Expr::Comprehension(each) => {
            meter(&mut each.iter_range, variables);
            let outer = variables.len();
            variables.push(each.iter_var.clone());
            variables.extend(each.iter_var2.clone());
            // `map` and `filter` copy their result on each turn.
            if matches!(each.accu_init.expr, Expr::List(_)) {
                variables.push(each.accu_var.clone());
            }
            meter(&mut each.loop_step, variables);
            variables.truncate(outer);
            wrap(&mut each.loop_cond, TURN);
        }
        // No message types are declared, so building one could only fail.
        Expr::Struct(_) | Expr::Unspecified => node.expr = Expr::Literal(LiteralValue::Null),
        Expr::Ident(_) | Expr::Literal(_) => {}
    }
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let inner = std::mem::take(node);
    node.id = inner.id;
    node.expr =
        Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: vec![inner] });
}
