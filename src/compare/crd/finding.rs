//! What a schema does to one field of an object.

use std::fmt;

/// What a new schema would do to one field of one object. It never holds a stored value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub harm: Harm,
    /// Such as `spec.tags[0].key`.
    pub path: String,
    /// The rest of a sentence that starts with the path.
    pub detail: String,
}

/// The worse comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// The field is dropped, or its new type cannot hold the value.
    Lost,
    /// A webhook drops the value in converting the object to the new storage version.
    LostInConversion,
    /// The object no longer passes validation.
    Rejected,
    /// A field of `status` is dropped. That is the operator's own report, and holds nothing.
    LostStatus,
    /// Only the API server can tell whether a new rule accepts the value.
    Unchecked,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.detail)
    }
}

/// A place in an object or a schema. It costs nothing until it is displayed.
#[derive(Clone, Copy)]
pub enum Path<'p> {
    Root,
    Field(&'p Path<'p>, &'p str),
    Item(&'p Path<'p>, usize),
    AnyItem(&'p Path<'p>),
}

impl Path<'_> {
    pub fn finding(self, harm: Harm, detail: impl Into<String>) -> Finding {
        Finding { harm, path: self.to_string(), detail: detail.into() }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A long key must not be copied once for everything beneath it.
        match self {
            Self::Root => f.write_str("the object"),
            Self::Field(Self::Root, name) => write!(f, "{name:.100}"),
            Self::Field(parent, name) => write!(f, "{parent}.{name:.100}"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
            Self::AnyItem(parent) => write!(f, "{parent}[]"),
        }
    }
}
