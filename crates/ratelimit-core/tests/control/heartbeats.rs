//! Limiters that share a `MemoryStore` count each other, on a paused clock.

use std::time::Duration;

use ratelimit_core::{Clock, Limiter, Policy, Quota, store::MemoryStore};
use tokio::{runtime::Handle, time::sleep};

fn fleet_maker() -> impl Fn() -> Limiter {
    let clock = Clock::tokio(Duration::from_secs(1_800_000_000));
    let store = MemoryStore::new(1000, clock.clone());
    move || {
        let builder = Limiter::builder(Policy::per_ip(Quota::per_second(1000))).capacity(1000);
        builder.store(store.clone()).clock(clock.clone()).build()
    }
}

#[tokio::test(start_paused = true)]
async fn no_instance_takes_credit_before_all_others_have_counted_it() {
    let join = fleet_maker();
    let mut fleet = Vec::new();
    for size in 1..=20 {
        let newcomer = join();
        for _ in 0..2000 {
            if newcomer.health().takes_credit {
                break;
            }
            sleep(Duration::from_millis(1)).await;
        }
        assert!(newcomer.health().takes_credit);
        fleet.push(newcomer);
        assert!(fleet.iter().all(|limiter| limiter.health().instances == Some(size)));
    }
}

#[tokio::test(start_paused = true)]
async fn instances_leave_at_once_and_their_tasks_end() {
    let join = fleet_maker();
    let (stays, shut_down, dropped) = (join(), join(), join());
    sleep(Duration::from_secs(2)).await;
    assert_eq!(stays.health().instances, Some(3));

    shut_down.shutdown().await;
    drop(dropped);
    sleep(Duration::from_millis(150)).await;
    assert_eq!(stays.health().instances, Some(1));

    drop((stays, shut_down));
    sleep(Duration::from_secs(2)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[test]
fn limiters_built_outside_a_runtime_still_form_a_fleet() {
    let store = MemoryStore::default();
    let join =
        || Limiter::builder(Policy::per_ip(Quota::per_second(1))).store(store.clone()).build();
    let fleet = [join(), join()];
    let has_formed = (0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        fleet.iter().all(|limiter| limiter.health().instances == Some(2))
    });
    assert!(has_formed);
}
