//! What many limiters at a set pace cost Redis.

use std::rc::Rc;

use anyhow::Result;
use ratelimit_benches::{
    Samples,
    Target::{self, AtLeast, AtMost},
    load::Spread,
    rounds,
};
use ratelimit_testbed::fixture::Redis;

use crate::{
    USUAL,
    peers::Textbook,
    race::contender,
    workload::{Ours, Pace, Workload},
};

async fn any_of(fleet: &[Ours], workload: &Workload, pick: usize) -> bool {
    fleet[rand::random_range(..fleet.len())].check(workload, pick).await
}

/// Thirty limiters that get `a_second` requests between them. Only `busy` of them are sent their
/// share, since one core cannot do the work of thirty.
pub async fn thirty(subjects: usize, key_limit: u32, a_second: f64, busy: usize) -> Result<()> {
    let (redis, workload) = (&Redis::cluster(3).await?, &Workload::new(subjects, Spread::Uniform));
    let rates = [key_limit, USUAL[1], USUAL[2]];
    let mut fleet = Ours::fleet(redis, &Ours::policy(rates, false), 30).await?;
    let _idle = fleet.split_off(busy);
    let fleet = Rc::new(fleet);
    let textbook = Rc::new(Textbook::connect(&redis.url(), true, rates).await?);
    let a_second_here = a_second * busy as f64 / 30.0;
    // The textbook could not keep up with more.
    let [pace, their_pace] = [a_second_here, a_second_here.min(33_333.0)].map(Pace::PerSecond);
    // Until each instance has met each key.
    contender!(redis, workload, pace, 15.0, fleet, any_of)().await?;
    let [mut waits, mut cpu, mut theirs, mut admitted, mut calls] = <[Samples; 5]>::default();
    let [mut own, mut kept] = <[Samples; 2]>::default();
    for _ in 0..rounds() {
        fleet.iter().for_each(|ours| ours.waited.set(0));
        let before = store_calls(redis).await?;
        let spell = contender!(redis, workload, pace, 5.0, fleet, any_of)().await?;
        calls.push((store_calls(redis).await? - before) / spell.checks);
        waits.push(
            fleet.iter().map(|ours| ours.waited.get()).sum::<u64>() as f64 * 100.0 / spell.checks,
        );
        admitted.push(spell.admitted * 100.0 / spell.checks);
        cpu.push(spell.redis_micros_each());
        kept.push(spell.checks / spell.seconds * 100.0 / a_second_here);
        own.push(spell.own_seconds * 1e6 / spell.checks);
        theirs.push(
            contender!(redis, workload, their_pace, 2.0, textbook, Textbook::check)()
                .await?
                .redis_micros_each(),
        );
    }
    let work = format!(
        "Thirty limiters, {subjects} keys at {key_limit}/s, {a_second} requests/s, {busy} sent their share"
    );
    // A core that falls behind measures another load than the one named.
    kept.print(&format!("{work}: pace kept"), "%", AtLeast(99.0));
    waits.print(&format!("{work}: checks that wait"), "%", AtMost(5.0));
    calls.print(&format!("{work}: store calls a check"), "", Target::None);
    own.print(&format!("{work}: CPU a check of the limiters and the load"), "µs", Target::None);
    admitted.print(&format!("{work}: admitted"), "%", AtLeast(100.0));
    cpu.print_cost(
        &format!("{work}: Redis CPU a check"),
        "µs",
        ("textbook script", &theirs),
        AtLeast(3.0),
    );
    Ok(())
}

/// How often the bucket script has run: it calls `MGET` once.
async fn store_calls(redis: &Redis) -> Result<f64> {
    let mut calls = 0.0;
    for node in redis.nodes() {
        calls += node.calls("mget").await? as f64;
    }
    Ok(calls)
}

pub async fn flood(instances: u32, limit: u32) -> Result<()> {
    let (redis, workload) = (&Redis::cluster(3).await?, &Workload::new(1, Spread::Uniform));
    let policy = format!(
        "[identity]\ntenant = 'code'\n[[limit]]\nname = 't'\nper = ['tenant']\nrate = '{limit}/s'"
    );
    let fleet = Rc::new(Ours::fleet(redis, &policy, instances).await?);
    let (mut served, mut each_call) = <(Samples, Samples)>::default();
    for _ in 0..rounds() {
        let before = store_calls(redis).await?;
        let spell = contender!(
            redis,
            workload,
            Pace::PerSecond(f64::from(limit) * 100.0),
            4.0,
            fleet,
            any_of
        )()
        .await?;
        served.push(spell.admitted * 100.0 / (f64::from(limit) * (1.0 + spell.seconds)));
        each_call.push(spell.checks / (store_calls(redis).await? - before));
    }
    let work = format!("A tenant at 100 times its {limit}/s, {instances} instances");
    served.print(&format!("{work}: gets of its limit"), "%", AtLeast(95.0));
    each_call.print(&format!("{work}: requests a store call"), "", AtLeast(100.0));
    Ok(())
}
