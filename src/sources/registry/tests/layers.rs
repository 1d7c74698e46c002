//! How layers merge, and what a malformed or oversized one can and cannot do.

use std::io::Write;
use std::sync::Arc;

use tar::{EntryType, Header};

use super::*;
use crate::sources::registry::blob::Blob;
use crate::sources::registry::image::{Layer, Survey};

fn header(path: &str, kind: EntryType, size: u64, target: &str) -> Header {
    let mut header = Header::new_gnu();
    // Written directly, since the setters refuse the paths that matter here.
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(size);
    header.set_cksum();
    header
}

/// An archive of `folder/`, `file=content`, `symlink -> target` and `hardlink => target`.
pub fn archive(entries: &[&str]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for entry in entries {
        let (path, kind, content, target) = if let Some((path, target)) = entry.split_once(" -> ") {
            (path, EntryType::Symlink, "", target)
        } else if let Some((path, target)) = entry.split_once(" => ") {
            (path, EntryType::Link, "", target)
        } else if entry.ends_with('/') {
            (*entry, EntryType::Directory, "", "")
        } else {
            let (path, content) = entry.split_once('=').unwrap_or((entry, ""));
            (path, EntryType::Regular, content, "")
        };
        let header = header(path, kind, content.len() as u64, target);
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn layer(bytes: Vec<u8>) -> Layer {
    Layer::new(crate::digest::sha256(&bytes), Blob::Memory(bytes.into()))
}

fn image(layers: Vec<Layer>, survey: &Arc<Survey>) -> Image {
    Image::new("sample", String::new(), BTreeMap::new(), layers, Arc::clone(survey))
}

fn read_raw(bytes: Vec<u8>) -> Result<Files, String> {
    try_read(&image(vec![layer(bytes)], &Arc::default()), "/c")
}

/// The files in `/c` of layers that are given from the lowest up.
fn merged(layers: &[&[&str]]) -> Result<Files, String> {
    let layers = layers.iter().map(|entries| layer(archive(entries))).collect();
    let image = image(layers, &Arc::default());
    let first = try_read(&image, "/c");
    assert_eq!(try_read(&image, "c/"), first, "a second walk skips layers");
    first
}

#[test]
fn only_files_below_the_root_are_visited_however_their_paths_are_spelled() {
    let found = merged(&[&["./", "./c/", "./c/a=1", "/c//d/b=2", "c/x/../e=3", "cc/a=4", "a=5"]]);
    assert_eq!(found, Ok(files(&[("a", "1"), ("d/b", "2"), ("e", "3")])));
}

#[test]
fn the_highest_layer_wins() {
    let found = merged(&[&["c/a=old", "c/b=kept"], &["bin/x"], &["c/", "c/a=new"]]);
    assert_eq!(found, Ok(files(&[("a", "new"), ("b", "kept")])));
}

#[test]
fn whiteouts_hide_lower_layers_only() {
    let base: &[&str] = &["c/a=1", "c/d/b=2", "c/dd=3"];
    for (upper, expected) in [
        (&["c/.wh.a", "c/.wh.d"][..], &[("dd", "3")][..]),
        (&["c/.wh.a", "c/a=4", "c/.wh.d", "c/.wh.dd"], &[("a", "4")]),
        (&["c/d/n=4", "c/d/.wh..wh..opq"], &[("a", "1"), ("d/n", "4"), ("dd", "3")]),
        (&["c/.wh..wh..opq", "c/n=4"], &[("n", "4")]),
        (&[".wh..wh..opq"], &[]),
        (&[".wh.c"], &[]),
    ] {
        assert_eq!(merged(&[base, upper]), Ok(files(expected)), "{upper:?}");
    }
    assert_eq!(merged(&[base, &[".wh.c"], &["c/a=5"]]), Ok(files(&[("a", "5")])));
}

#[test]
fn files_and_folders_replace_each_other() {
    assert_eq!(merged(&[&["c/d/a=1"], &["c/d=2"]]), Ok(files(&[("d", "2")])));
    assert_eq!(merged(&[&["c/d/a=1"], &["c/d=2"], &["c/d/b=3"]]), Ok(files(&[("d/b", "3")])));
}

#[test]
fn links_give_their_targets_content() {
    let found = merged(&[
        &["data/x=1", "alias -> data", "c/a=2", "c/hard => c/a"],
        &["c/a=3", "c/near -> a", "c/up -> ../alias/x", "c/far -> /c/up"],
    ]);
    let expected = [("a", "3"), ("hard", "2"), ("near", "3"), ("up", "1"), ("far", "1")];
    assert_eq!(found, Ok(files(&expected)));
}

#[test]
fn the_root_may_be_a_link() {
    let found = merged(&[&["c/old=0"], &["var/x/a=1", "var/x/b -> a"], &["c -> var/x"]]);
    assert_eq!(found, Ok(files(&[("a", "1"), ("b", "1")])));
}

#[test]
fn no_link_or_path_reaches_outside_the_image() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    let path = outside.path().display();
    for link in [
        format!("c/l -> {path}"),
        format!("c/l -> ../../..{path}"),
        format!("c/l => {path}"),
        "c/l -> l".to_owned(),
    ] {
        assert_says(merged(&[&[&link]]).unwrap_err(), "l: it is a link that leads to no file");
    }
    assert_says(merged(&[&["c/../../a"]]).unwrap_err(), "c/../../a leads out of the image");
}

#[test]
fn a_broken_link_that_nobody_reads_does_no_harm() {
    let image = image(vec![layer(archive(&["etc/mtab -> /nowhere"]))], &Arc::default());
    assert!(image.walk("", &mut |_, _| Ok(())).is_ok());
}

#[test]
fn the_compression_is_told_from_the_content() {
    let plain = archive(&["c/a=1", "c/b=2"]);
    let (head, tail) = plain.split_at(700);
    let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
    for bytes in
        [plain.clone(), [gzip(head), gzip(tail)].concat(), [zstd(head), zstd(tail)].concat()]
    {
        assert_eq!(read_raw(bytes), Ok(files(&[("a", "1"), ("b", "2")])));
    }
}

#[test]
fn a_malformed_layer_is_an_error_and_never_a_short_file() {
    let whole = archive(&["c/a=12345"]);
    for bytes in [whole[..514].to_vec(), gzip(&whole)[..30].to_vec(), vec![b'x'; 2000]] {
        assert_says(read_raw(bytes).unwrap_err(), "is no valid archive");
    }
    assert_says(merged(&[&["c/a=1", "c/a=2"]]).unwrap_err(), "holds c/a twice");
}

#[test]
fn each_limit_is_named_before_its_bytes_are_read() {
    let huge = header("bomb", EntryType::Regular, 17 << 30, "");
    assert_says(read_raw(huge.as_bytes().to_vec()).unwrap_err(), "16 GiB");
    let long_name = header("name", EntryType::GNULongName, 1 << 40, "");
    let bytes = [long_name.as_bytes(), &vec![b'a'; 2 << 20][..]].concat();
    assert_says(read_raw(bytes).unwrap_err(), "1 MiB for the header");
    for (path, limit) in
        [("a".repeat(5000), "4,096 bytes"), ("a/".repeat(200) + "a", "128 folders")]
    {
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header("", EntryType::Regular, 0, ""), path, &[][..]).unwrap();
        assert_says(read_raw(archive.into_inner().unwrap()).unwrap_err(), limit);
    }
}

#[test]
fn too_many_files_are_refused() {
    let thousand = gzip(&header("a", EntryType::Regular, 0, "").as_bytes().repeat(1000));
    assert_says(read_raw(thousand.repeat(201)).unwrap_err(), "200,000 files");
}

#[test]
fn a_base_layer_is_decompressed_for_the_first_image_only() {
    let survey = Arc::default();
    let base = layer(archive(&["./", "bin/", "bin/opm=x"]));
    let unreadable = Layer::new(base.digest.clone(), Blob::Memory(vec![b'x'; 2000].into()));
    for (base, version) in [(base, "c/a=1"), (unreadable, "c/a=2")] {
        let image = image(vec![base, layer(archive(&[version]))], &survey);
        assert_eq!(try_read(&image, "c"), Ok(files(&[("a", &version[4..])])));
    }
}
