//! A policy that a file owns.

use std::{fs, path::Path, time::Duration};

use ratelimit_core::{Limiter, Policy, control::Action};

use crate::support::*;

async fn eventually(holds: impl AsyncFn() -> bool) {
    for _ in 0..1500 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(holds().await);
}

fn watching(path: &Path) -> Limiter {
    Limiter::in_memory(Policy::from_file(path).unwrap())
}

#[tokio::test]
async fn a_write_or_a_rename_is_loaded_and_audited_and_counters_stay() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("limits.toml"), folder.path().join("new"));
    fs::write(&path, toml("3/hour")).unwrap();
    let limiter = watching(&path);
    assert_eq!(admitted(&limiter, "acme", 9).await, 3);

    fs::write(&path, toml("4/hour")).unwrap();
    eventually(async || limiter.policy_version() == 2).await;
    assert_eq!(admitted(&limiter, "acme", 9).await, 1);

    // The same size and the same time, as a copy that keeps times may leave.
    fs::write(&other, toml("6/hour")).unwrap();
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    fs::File::options().write(true).open(&other).unwrap().set_modified(modified).unwrap();
    fs::rename(&other, &path).unwrap();
    eventually(async || limiter.policy_version() == 3).await;
    assert_eq!(admitted(&limiter, "acme", 9).await, 2);

    let log = limiter.audit_log(9).await;
    assert_eq!((log.len(), log[0].action), (2, Action::ReloadPolicy));
    assert_eq!(log[0].before["toml"], toml("4/hour"));
    assert_eq!(log[0].after["toml"], toml("6/hour"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_config_maps_swap_of_links_is_loaded() {
    use std::os::unix::fs::symlink;

    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let swap = |name: &str, rate| {
        fs::create_dir(at(name)).unwrap();
        fs::write(at(name).join("limits.toml"), toml(rate)).unwrap();
        symlink(name, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    swap("..1", "1/hour");
    symlink("..data/limits.toml", at("limits.toml")).unwrap();
    let limiter = watching(&at("limits.toml"));
    for (old, new, rate) in [("..1", "..2", "2/hour"), ("..2", "..3", "3/hour")] {
        swap(new, rate);
        fs::remove_dir_all(at(old)).unwrap();
        eventually(async || *limiter.policy() == policy(rate)).await;
    }
}

#[tokio::test]
async fn an_empty_broken_or_missing_file_leaves_the_policy_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("limits.toml");
    fs::write(&path, toml("3/hour")).unwrap();
    let limiter = watching(&path);
    let error = async || limiter.instances().await.remove(0).policy_error;
    for (text, cause) in [(Some(""), "empty"), (Some(&*toml("3/huor")), "line 6"), (None, "read")] {
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        eventually(async || error().await.is_some_and(|error| error.contains(cause))).await;
        assert_eq!(*limiter.policy(), policy("3/hour"));
    }
    fs::write(&path, toml("3/hour")).unwrap();
    eventually(async || error().await.is_none()).await;
    assert_eq!((limiter.policy_version(), limiter.audit_log(9).await.len()), (1, 0));
}
