//! Made-up customers for the demo, so that a newcomer sees the dashboard alive.

use std::{
    f64::consts::TAU,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use tokio::{
    sync::Semaphore,
    time::{Instant, MissedTickBehavior, interval},
};

use crate::http::Client;

const STEP: Duration = Duration::from_millis(10);
const MOST_IN_FLIGHT: usize = 16;

struct Customer {
    tenant: &'static str,
    keys: u8,
    /// The first three numbers of its addresses, from ranges that are kept for documentation and tests.
    network: [u8; 3],
    /// Its requests a second, so many seconds after the start.
    rate: fn(f64) -> f64,
    /// The part of them that try a coupon.
    coupons: f64,
}

fn wave(mean: f64, period: f64, time: f64) -> f64 {
    mean * (1.0 + 0.35 * (time / period * TAU).sin())
}

const CUSTOMERS: [Customer; 8] = [
    Customer {
        tenant: "acme",
        keys: 5,
        network: [203, 0, 113],
        rate: |t| wave(42.0, 140.0, t),
        coupons: 0.002,
    },
    Customer {
        tenant: "globex",
        keys: 3,
        network: [198, 51, 100],
        rate: |t| wave(26.0, 85.0, t),
        coupons: 0.002,
    },
    Customer {
        tenant: "northwind",
        keys: 2,
        network: [192, 0, 2],
        rate: |t| wave(15.0, 50.0, t),
        coupons: 0.002,
    },
    Customer { tenant: "contoso", keys: 2, network: [198, 18, 4], rate: |_| 8.0, coupons: 0.0 },
    Customer { tenant: "fabrikam", keys: 1, network: [198, 18, 9], rate: |_| 3.0, coupons: 0.01 },
    // A batch job that outruns its key's burst every minute.
    Customer {
        tenant: "initech",
        keys: 1,
        network: [198, 18, 23],
        rate: |t| if t % 60.0 > 35.0 { 70.0 } else { 4.0 },
        coupons: 0.0,
    },
    // Somebody guessing coupon codes.
    Customer {
        tenant: "bargain-bot",
        keys: 4,
        network: [198, 19, 66],
        rate: |t| wave(7.0, 30.0, t),
        coupons: 0.95,
    },
    // A quiet customer whose retries run wild for a while, and get it flagged.
    Customer {
        tenant: "umbrella",
        keys: 1,
        network: [198, 19, 7],
        rate: |t| if t % 600.0 > 150.0 && t % 600.0 < 260.0 { 60.0 } else { 2.0 },
        coupons: 0.0,
    },
];

impl Customer {
    fn request(&self, rng: &mut SmallRng) -> (String, [String; 4]) {
        let line = match rng.random::<f64>() {
            draw if draw < self.coupons => "POST /v1/coupons/apply".to_owned(),
            draw if draw < 0.35 => "GET /v1/products".to_owned(),
            _ => format!("GET /v1/products/{}", rng.random_range(1..=3)),
        };
        let ([a, b, c], key) = (self.network, rng.random_range(0..self.keys));
        let headers = [
            format!("x-tenant-id: {}", self.tenant),
            format!("x-api-key: sample-{}-{key}", self.tenant),
            format!("x-forwarded-for: {a}.{b}.{c}.{}", 10 + key),
            format!("x-request-id: {:016x}", rng.random::<u64>()),
        ];
        (line, headers)
    }
}

/// Sends the demo that listens on `demo` some 150 requests a second, for ever.
///
/// It sends nothing unless the demo can be reached on loopback.
pub async fn send(mut demo: SocketAddr) {
    if demo.ip().is_unspecified() {
        demo.set_ip(if demo.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    if !demo.ip().is_loopback() {
        return tracing::warn!(%demo, "no sample traffic: the demo does not listen on loopback");
    }
    let (client, in_flight) = (Client::new(demo), Arc::new(Semaphore::new(MOST_IN_FLIGHT)));
    let (mut rng, began, mut steps) = (SmallRng::from_os_rng(), Instant::now(), interval(STEP));
    steps.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        steps.tick().await;
        for customer in &CUSTOMERS {
            let chance = (customer.rate)(began.elapsed().as_secs_f64()) * STEP.as_secs_f64();
            if rng.random::<f64>() < chance
                && let Ok(permit) = Arc::clone(&in_flight).try_acquire_owned()
            {
                let (client, (line, headers)) = (client.clone(), customer.request(&mut rng));
                tokio::spawn(async move {
                    let reply = client.send(&line, &headers.each_ref().map(String::as_str)).await;
                    drop((reply, permit));
                });
            }
        }
    }
}
