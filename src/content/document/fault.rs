//! What is wrong with an input file, and where.

use std::fmt;
use std::sync::Arc;

/// The most characters of a message that are shown. Messages quote their input, of any length.
const MAX_SHOWN: usize = 600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Valid, but probably not what the author meant.
    Warning,
    /// Against the format's rules, yet safe to use.
    Invalid,
    /// The bundle or package cannot be used.
    #[default]
    Fatal,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// Empty where the input is no file.
    pub file: Arc<str>,
    pub line: Option<usize>,
    /// A path such as `.spec.skips[0]` in the document that starts on `line`.
    pub(super) field: Option<Arc<str>>,
}

impl Location {
    pub fn file(file: &str) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    pub fn line(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line: (line > 0).then_some(line), field: None }
    }

    /// The field at `path` below this place. [`pinpoint`](super::pinpoint) finds its line.
    pub fn at(&self, path: &str) -> Self {
        let field = format!("{}{path}", self.field());
        Self { field: (!field.is_empty()).then(|| field.into()), ..self.clone() }
    }

    /// Whether `other` is this place or a field below it.
    pub fn holds(&self, other: &Self) -> bool {
        (&self.file, self.line) == (&other.file, other.line)
            && other.field().starts_with(self.field())
    }

    /// The path of the field in its document, or nothing.
    pub fn field(&self) -> &str {
        self.field.as_deref().unwrap_or_default()
    }

    pub fn fault(&self, severity: Severity, message: impl Into<String>) -> Fault {
        Fault { place: self.clone(), package: None, severity, message: printable(&message.into()) }
    }

    pub fn warning(&self, message: impl Into<String>) -> Fault {
        self.fault(Severity::Warning, message)
    }

    pub fn invalid(&self, message: impl Into<String>) -> Fault {
        self.fault(Severity::Invalid, message)
    }

    pub fn fatal(&self, message: impl Into<String>) -> Fault {
        self.fault(Severity::Fatal, message)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub struct Fault {
    pub place: Location,
    pub package: Option<Arc<str>>,
    pub severity: Severity,
    pub message: String,
}

impl Fault {
    pub fn is_fatal(&self) -> bool {
        self.severity == Severity::Fatal
    }

    pub fn of_package(self, package: impl Into<Arc<str>>) -> Self {
        Self { package: Some(package.into()), ..self }
    }

    /// The same fault, with its file named from `root`.
    pub fn below(mut self, root: &str) -> Self {
        self.place.file = match (root.trim_end_matches('/'), &*self.place.file) {
            (root, "") => root.into(),
            (root, file) => format!("{root}/{file}").into(),
        };
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.place.file.is_empty() {
            write!(f, "{}: ", self.place)?;
        }
        if let Some(package) = &self.package {
            write!(f, "package {}: ", printable(package))?;
        }
        f.write_str(&self.message)
    }
}

/// `text` as one line of bounded length that cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (position, character) in text.chars().enumerate() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if position == MAX_SHOWN {
            shown.push('…');
            break;
        } else if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
