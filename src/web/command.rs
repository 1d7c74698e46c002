//! Commands for the reader to run. Each has the flags that lead to the page's own cluster.

use maud::{Markup, html};

use super::site::Site;

/// `keelson` with these arguments.
pub fn block(site: &Site, arguments: &[&str]) -> Markup {
    let words = ["keelson"].iter().chain(arguments).map(|word| quoted(word));
    html! { pre { (line(&site.flags, words)) } }
}

/// Advice, which may end in a colon and a command.
pub fn advice(site: &Site, text: &str) -> Markup {
    let start = [": keelson ", ": kubectl "].iter().filter_map(|it| text.find(it)).min();
    let Some((prose, command)) = start.map(|at| text.split_at(at + 1)) else {
        return html! { (text) };
    };
    html! { (prose) " " (line(&site.flags, command.split_whitespace().map(String::from))) }
}

/// A line breaks between words, and not at their hyphens.
fn line(flags: &[String], words: impl Iterator<Item = String>) -> Markup {
    let all = words.chain(flags.iter().map(|flag| quoted(flag))).enumerate();
    html! { code.command.copyable { @for (at, word) in all { @if at > 0 { " " } span { (word) } } } }
}

/// A word that a shell takes as it is, whatever the catalog has put in it.
fn quoted(word: &str) -> String {
    let word = word.replace(char::is_control, " ");
    match word.chars().all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c)) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_channels_name_stays_one_word_of_the_install_command() {
        assert_eq!(quoted("etcd/stable-1.2"), "etcd/stable-1.2");
        assert_eq!(quoted("etcd/$(id)';\nid"), r"'etcd/$(id)'\''; id'");
    }
}
