//! No files of `src/` import each other in a circle, and no top-level folders do.
//!
//! A file imports another if it names an item that is defined there, through whatever re-exports.
//! Re-exporting is not itself importing, and tests are left out. Method calls are not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use proc_macro2::{Spacing, TokenStream, TokenTree};
use regex::Regex;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A path such as `a::b`. That of a module starts below `crate`.
type Names = Vec<String>;
/// For an importer and what it imports, the items in question.
type Imports = BTreeMap<(String, String), BTreeSet<String>>;

#[derive(Default)]
struct Module {
    file: String,
    items: BTreeSet<String>,
    /// What `use` brings in, by the name that it gets.
    aliases: BTreeMap<String, Names>,
    globs: Vec<Names>,
    /// Every path in its code and in its private `use` lines.
    mentions: BTreeSet<Names>,
}

impl Module {
    fn add_use(&mut self, mut path: Names, tree: &UseTree, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                let add = |tree| self.add_use(path.clone(), tree, is_private);
                return group.items.iter().for_each(add);
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if is_private {
            self.mentions.insert(path.clone());
        }
        self.aliases.insert(alias.or(path.last().cloned()).expect("a path has a name"), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Names::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|step| step.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    /// The arguments of a macro are not parsed, so any `a::b` or capitalised word counts as a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut paths, mut continues) = (Vec::<Names>::new(), false);
        for token in tokens.clone() {
            match (&token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if continues => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
            continues = matches!(token, TokenTree::Punct(mark)
                if mark.as_char() == ':' && (continues || mark.spacing() == Spacing::Joint));
        }
        paths.retain(|path| path.len() > 1 || path[0].starts_with(char::is_uppercase));
        self.mentions.extend(paths);
    }
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// The attributes of `item`, and the name that it defines.
fn heading(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

/// The types that macros define in `item`: kube's `kind = "Name"`, and `enum Name` in a call.
fn generated(item: &Item) -> Vec<String> {
    let (attributes, _) = heading(item);
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let mut text: String = lists.map(|list| format!("{} ", list.tokens)).collect();
    if let Item::Macro(call) = item {
        text += &call.mac.tokens.to_string();
    }
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:kind = "|root = "|enum |struct )(\w+)"#).expect("the pattern is valid")
    });
    DEFINITION.captures_iter(&text).map(|found| found[1].to_owned()).collect()
}

enum Target {
    Module(Names),
    Item { module: Names, name: String },
}

#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn read(source: &Path) -> Self {
        let mut all = Self::default();
        all.add_file(source, Names::new(), "lib.rs".into());
        all
    }

    fn add_file(&mut self, source: &Path, path: Names, file: String) {
        let text = std::fs::read_to_string(source.join(&file)).expect("a module has a file");
        let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.add_module(source, path, file, &parsed.items);
    }

    fn add_module(&mut self, source: &Path, path: Names, file: String, items: &[Item]) {
        let mut module = Module { file, ..Module::default() };
        for item in items.iter().filter(|item| !is_test(heading(item).0)) {
            let Item::Mod(child) = item else {
                module.items.extend(heading(item).1.map(ToString::to_string));
                module.items.extend(generated(item));
                module.visit_item(item);
                continue;
            };
            let path = [&path[..], &[child.ident.to_string()]].concat();
            if let Some((_, items)) = &child.content {
                self.add_module(source, path, module.file.clone(), items);
            } else {
                let ending =
                    if source.join(path.join("/") + ".rs").exists() { ".rs" } else { "/mod.rs" };
                self.add_file(source, path.clone(), path.join("/") + ending);
            }
        }
        self.0.insert(path, module);
    }

    /// What `path` means in the module `from`. Nothing, if it is local or of another crate.
    fn resolve(&self, from: &Names, path: &[String], trail: &[(&Names, &str)]) -> Option<Target> {
        let mut module = from.clone();
        for (position, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ => match self.look_up(&module, name, position + 1 == path.len(), trail)? {
                    Target::Module(inner) => module = inner,
                    item => return Some(item),
                },
            }
        }
        Some(Target::Module(module))
    }

    /// `trail` has the look-ups under way, since globs may lead back to where they started.
    fn look_up(
        &self,
        path: &Names,
        name: &str,
        is_last: bool,
        trail: &[(&Names, &str)],
    ) -> Option<Target> {
        let (module, child) = (&self.0[path], [&path[..], &[name.to_owned()]].concat());
        let child = self.0.contains_key(&child).then_some(Target::Module(child));
        // A function may have the name of a module.
        if child.is_some() && !is_last || trail.contains(&(path, name)) {
            return child;
        } else if module.items.contains(name) {
            return Some(Target::Item { module: path.clone(), name: name.to_owned() });
        }
        let trail = [trail, &[(path, name)]].concat();
        if let Some(alias) = module.aliases.get(name) {
            return self.resolve(path, alias, &trail);
        }
        let through = |glob: &Names| match self.resolve(
            path,
            &[&glob[..], &["self".into()]].concat(),
            &trail,
        )? {
            Target::Module(other) => self.look_up(&other, name, is_last, &trail),
            Target::Item { .. } => None,
        };
        child.or_else(|| module.globs.iter().find_map(through))
    }

    fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (path, module) in &self.0 {
            for mention in &module.mentions {
                if let Some(Target::Item { module: home, name }) = self.resolve(path, mention, &[])
                {
                    let files = (module.file.clone(), self.0[&home].file.clone());
                    imports.entry(files).or_default().insert(name);
                }
            }
        }
        imports
    }
}

fn folder(file: &str) -> &str {
    file.split('/').next().unwrap_or(file)
}

fn between_folders(imports: &Imports) -> Imports {
    let mut folders = Imports::new();
    for (from, to) in imports.keys() {
        let pair = (folder(from).to_owned(), folder(to).to_owned());
        folders.entry(pair).or_default().insert(format!("{from} -> {to}"));
    }
    folders
}

/// Each group whose members all reach each other, as the imports within it.
fn circles(imports: &Imports) -> Vec<String> {
    let edges = imports.keys().map(|(from, to)| (from.as_str(), to.as_str()));
    let groups = tarjan_scc(&DiGraphMap::<_, ()>::from_edges(edges));
    let describe = |group: Vec<&str>| {
        let mut text = format!("A circle of {}:\n", group.len());
        for ((from, to), items) in imports {
            if from != to && group.contains(&from.as_str()) && group.contains(&to.as_str()) {
                let items = Vec::from_iter(items.iter().map(String::as_str)).join(", ");
                text += &format!("  {from} -> {to}: {items}\n");
            }
        }
        text
    };
    groups.into_iter().filter(|group| group.len() > 1).map(describe).collect()
}

#[test]
fn no_files_or_folders_import_each_other_in_a_circle() {
    // Cargo runs tests in the package's folder.
    let imports = Crate::read(Path::new("src")).imports();
    assert!(imports.len() > 500, "only {} imports were found", imports.len());
    let found = [circles(&imports), circles(&between_folders(&imports))].concat();
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

/// The numbers of circles among files and among folders, with these two files in a small crate.
fn circles_with(first: &str, second: &str) -> (usize, usize) {
    let source = tempfile::tempdir().expect("a folder can be made");
    std::fs::create_dir(source.path().join("a")).expect("a folder can be made");
    for (file, text) in [
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "mod x; mod y; pub use self::x::{X as Renamed, x}; pub use y::*;"),
        ("a/x.rs", &format!("pub struct X; pub fn x() {{}} {first}")),
        ("a/y.rs", &format!("pub struct Y; {second}")),
        ("b.rs", "pub struct B(crate::a::Y);"),
    ] {
        std::fs::write(source.path().join(file), text).expect("a file can be written");
    }
    let imports = Crate::read(source.path()).imports();
    (circles(&imports).len(), circles(&between_folders(&imports)).len())
}

#[test]
fn an_import_is_found_however_it_is_written() {
    for back in [
        "use super::x::X;",
        "use super::x;",
        "use crate::a::{Renamed as Again};",
        "use super::*; fn f(_: Renamed) {}",
        "use crate::a::{self}; fn f() { a::x::X::new(); }",
        "fn f() { vec![(1, crate::a::x())]; }",
        "mod inner { impl super::super::Renamed {} }",
    ] {
        assert_eq!(circles_with("use super::Y;", back), (1, 0), "{back}");
        assert_eq!(circles_with("", back), (0, 0), "{back}");
    }
    assert_eq!(circles_with("use crate::b::B;", ""), (0, 1));
}

#[test]
fn tests_and_unused_globs_import_nothing() {
    for back in ["#[cfg(test)] mod tests { use crate::a::Renamed; }", "use super::*;"] {
        assert_eq!(circles_with("use super::Y;", back), (0, 0), "{back}");
    }
}
