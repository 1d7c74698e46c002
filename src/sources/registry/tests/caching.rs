//! What is downloaded again, and what the cache does when it is full, damaged or gone.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::*;
use crate::digest::sha256;
use crate::sources::registry::cache::Cache;
use crate::sources::registry::pin;

fn kept(cache: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache.join("blobs")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn polling_a_tag_downloads_nothing() {
    let published = Published::new(Auth::Open, &sample()).await;
    let client = client(&[], None);
    let poll = async || client.digest(&published.reference, &anonymous()).await.unwrap();
    for _ in 0..100 {
        assert_eq!(poll().await, published.digest);
    }
    let methods: Vec<_> = published.proxy.take().into_iter().map(|seen| seen.method).collect();
    assert_eq!(methods, ["HEAD"; 100]);

    let newer = push(&client, &published.reference, &files(&[("a", "")]), &anonymous()).await;
    assert_eq!(poll().await, newer);
    // Announcing the digest is optional.
    published.proxy.tamper(|seen| Some(answer(200, &[], seen.answer.body().clone())));
    assert_eq!(poll().await, newer);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_hit_needs_the_same_repository_and_login() {
    let published = Published::new(Auth::Basic, &sample()).await;
    let cache = tempfile::tempdir().unwrap();
    published.pull(&client(&[], Some(cache.path()))).await;
    published.proxy.take();

    let (restarted, pinned) =
        (client(&[], Some(cache.path())), pin(&published.reference, &published.digest));
    assert_eq!(pull(&restarted, &pinned, &published.login).await, sample());
    assert!(published.proxy.take().is_empty());

    let wrong = credentials(&[support::docker_config(&published.proxy.host, "guess")]);
    assert_says(refusal(&restarted, &pinned, &wrong).await, "401");
    assert_says(refusal(&restarted, &pinned, &anonymous()).await, "401");
    assert_says(
        refusal(&restarted, &pinned.replace("team", "other"), &published.login).await,
        "404",
    );
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_damaged_or_vanished_cache_heals() {
    let content = bulky();
    let published = Published::new(Auth::Open, &content).await;
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    let client = client(&[], Some(&cache));
    let downloads = async || {
        assert!(published.pull(&client).await == content);
        published.proxy.take().iter().filter(|seen| is_layer(seen)).count()
    };
    assert_eq!([downloads().await, downloads().await], [1, 0]);
    for path in kept(&cache) {
        fs::write(path, "damaged").unwrap();
    }
    assert_eq!([downloads().await, downloads().await], [1, 0]);

    let in_use = client.pull(&published.reference, &published.login).await.unwrap();
    fs::remove_dir_all(&cache).unwrap();
    assert!(try_read(&in_use, "").unwrap() == content);
    assert_eq!([downloads().await, downloads().await], [1, 0]);

    fs::remove_dir_all(&cache).unwrap();
    fs::write(&cache, "not a folder").unwrap();
    assert_eq!(downloads().await, 1);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn images_in_use_count_against_the_cache_and_wait_for_space() {
    const CAPACITY: u64 = 8 << 20;
    let (content, folder) = (bulky(), tempfile::tempdir().unwrap());
    let published = Published::new(Auth::Open, &content).await;
    let cache = Cache::new(Some(folder.path().to_owned()), CAPACITY).into();
    let client = Registry { cache, ..client(&[], None) };
    let [twin, small] = ["twin", "small"].map(|name| published.reference.replace("image", name));
    push(&client, &twin, &content, &anonymous()).await;
    push(&client, &small, &sample(), &anonymous()).await;
    let on_disk = || kept(folder.path()).iter().map(|it| it.metadata().unwrap().len()).sum::<u64>();
    let first = client.pull(&published.reference, &published.login).await.unwrap();
    let (login, is_first_in_use) = (anonymous(), std::cell::Cell::new(true));

    let second = async { (client.pull(&twin, &login).await.unwrap(), is_first_in_use.get()) };
    let meanwhile = async {
        for _ in 0..20 {
            assert_eq!(pull(&client, &small, &login).await, sample());
            assert!((CAPACITY / 2..CAPACITY).contains(&on_disk()));
        }
        is_first_in_use.set(false);
        drop(first);
    };
    let ((second, has_overlapped), ()) = tokio::join!(second, meanwhile);

    assert!(!has_overlapped && on_disk() < CAPACITY);
    assert!(try_read(&second, "").unwrap() == content);
}

/// A file system of 8 MiB that only its process has mounted, and the way to it from outside.
#[cfg(target_os = "linux")]
async fn small_disk(mount_point: &Path) -> (tokio::process::Child, PathBuf) {
    use std::process::Stdio;
    use tokio::io::AsyncReadExt;

    let mut holder = tokio::process::Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=8m tmpfs "$0" && echo && exec cat"#;
    holder.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(mount_point);
    let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    holder.stdout.as_mut().unwrap().read_u8().await.expect("the disk must be mounted");
    let path = format!("/proc/{}/root{}", holder.id().unwrap(), mount_point.display());
    (holder, path.into())
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs a registry and the right to create Linux namespaces"]
async fn a_full_disk_is_cleared_or_named_and_never_bars_a_small_image() {
    let (content, folder) = (bulky(), tempfile::tempdir().unwrap());
    let published = Published::new(Auth::Open, &content).await;
    let (_holder, disk) = small_disk(folder.path()).await;
    let client = client(&[], Some(&disk));
    let [twin, small] = ["twin", "small"].map(|name| published.reference.replace("image", name));
    push(&client, &twin, &content, &anonymous()).await;
    push(&client, &small, &sample(), &anonymous()).await;

    // Only one of the two fits.
    assert!(published.pull(&client).await == content);
    assert!(pull(&client, &twin, &anonymous()).await == content);

    fs::remove_dir_all(disk.join("blobs")).unwrap();
    fs::write(disk.join("other"), vec![1; 8 << 20]).unwrap();
    assert_says(published.refusal(&client).await, "cannot keep a layer on disk: No space left");
    assert_eq!(pull(&client, &small, &anonymous()).await, sample());

    fs::remove_file(disk.join("other")).unwrap();
    assert!(published.pull(&client).await == content);
}

#[test]
fn the_blobs_used_longest_ago_make_room() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(Some(folder.path().to_owned()), 10);
    let holds = |key| cache.open(key, &sha256("1234")).is_some();
    cache.store("sha256-a", b"1234");
    cache.store("sha256-b", b"1234");
    fs::write(folder.path().join("blobs/partial-abandoned"), "123456").unwrap();
    for path in kept(folder.path()) {
        let yesterday = SystemTime::now() - Duration::from_secs(86_400);
        fs::File::open(path).unwrap().set_modified(yesterday).unwrap();
    }
    assert!(holds("sha256-a"));
    cache.store("sha256-c", b"1234");
    cache.store("sha256-too-large", b"12345678901");
    assert_eq!(["sha256-a", "sha256-b", "sha256-c"].map(holds), [true, false, true]);
    assert_eq!(kept(folder.path()).len(), 2);
}
