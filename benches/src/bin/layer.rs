//! The time that the layer adds to a request, beside tower_governor.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    hint::black_box,
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use axum::{Router, body::Body, extract::ConnectInfo, routing::get};
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use ratelimit_benches::{
    Samples, Target,
    load::{Spread, now},
    section, take_turns, wanted,
};
use spin::mutex::SpinMutex;
use tower::{Layer, Service, service_fn};
use tower_governor::{GovernorLayer, governor::GovernorConfigBuilder};
use tower_ratelimit::{Clock, Identity, Limiter, Policy, RateLimitLayer};

const CALLS: usize = 400_000;
const PROXY: &str = "trusted_proxies = ['10.0.0.0/8']";

/// Requests from many clients, and the status that each must get.
struct Load {
    template: Request<()>,
    picks: Vec<usize>,
    status: StatusCode,
}

impl Load {
    fn new(clients: usize, status: StatusCode) -> Self {
        let template = Request::get("/orgs/acme/items?page=2").header("host", "api.example.com");
        let template = template.header("accept", "*/*").header("user-agent", "bench").body(());
        let picks = Spread::Uniform.picks(clients, CALLS, 1);
        Self { template: template.expect("a valid request"), picks, status }
    }

    fn request(&self, client: usize) -> Request<Body> {
        let mut request = self.template.clone().map(|()| Body::empty());
        let peer = SocketAddr::from((Ipv4Addr::from(0x0a00_0000 + client as u32), 50_000));
        request.extensions_mut().insert(ConnectInfo(peer));
        request
    }

    /// Times `service` from each call to the drop of its response. Requests are made ahead, a few
    /// at a time, and the first pass is not timed.
    fn timer<S, B>(&self, mut service: S) -> impl FnMut() -> f64
    where
        S: Service<Request<Body>, Response = Response<B>, Error = Infallible>,
    {
        let mut pass = move |expected: Option<StatusCode>| {
            let (mut total, mut requests) = (Duration::ZERO, Vec::new());
            for clients in self.picks.chunks(32) {
                requests.extend(clients.iter().map(|client| self.request(*client)));
                let began = Instant::now();
                for request in requests.drain(..) {
                    let Ok(response) = now(service.call(request));
                    let status = black_box(&response).status();
                    assert!(expected.is_none_or(|expected| status == expected), "got {status}");
                }
                total += began.elapsed();
            }
            total.as_nanos() as f64 / self.picks.len() as f64
        };
        pass(None);
        move || pass(Some(self.status))
    }
}

fn app(request: Request<Body>) -> Ready<Result<Response<Body>, Infallible>> {
    drop(black_box(request));
    let mut response = Response::new(Body::empty());
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("text/plain") });
    ready(Ok(response))
}

fn router() -> Router {
    Router::new().route("/orgs/{org}/items", get(async || "ok"))
}

/// One limit of a request an hour, whose `burst` decides whether it admits or refuses.
fn ours(settings: &str, per: &str, burst: u32) -> RateLimitLayer {
    let limit = format!("[[limit]]\nname = 'api'\nper = [{per}]\nrate = '1/hour'\nburst = {burst}");
    let policy = Policy::from_toml(&format!("{settings}\n{limit}"));
    RateLimitLayer::new(Limiter::in_memory(policy.unwrap_or_else(|error| panic!("{error}"))))
}

/// The same limit. Its type depends on whether it sends headers.
macro_rules! theirs {
    ($burst:expr $(, $option:ident)?) => {{
        let mut config = GovernorConfigBuilder::default();
        let config = config.per_second(3600).burst_size($burst)$(.$option())?.finish();
        GovernorLayer::new(config.expect("a valid configuration"))
    }};
}

/// As many as governor's 64 bits of nanoseconds hold at this rate.
const ROOMY: u32 = 5_000_000;

fn added(with: &Samples, without: &Samples) -> Samples {
    with.with(without, |with, without| with - without)
}

fn ours_with_headers(choice: &str) -> RateLimitLayer {
    ours(&format!("headers = '{choice}'"), "'ip'", ROOMY)
}

fn admitted(clients: usize) {
    let (load, app) = (Load::new(clients, StatusCode::OK), service_fn(app));
    let [bare, none, legacy, both, quiet, with_headers] = take_turns([
        &mut load.timer(app),
        &mut load.timer(ours_with_headers("none").layer(app)),
        &mut load.timer(ours_with_headers("legacy").layer(app)),
        &mut load.timer(ours_with_headers("both").layer(app)),
        &mut load.timer(theirs!(ROOMY).layer(app)),
        &mut load.timer(theirs!(ROOMY, use_headers).layer(app)),
    ]);
    for (choice, ours, peer, theirs, target) in [
        ("no headers", &none, "tower_governor", &quiet, 2.0),
        ("3 legacy headers", &legacy, "tower_governor, 2 headers", &with_headers, 2.0),
        ("all 5 headers", &both, "tower_governor, 2 headers", &with_headers, 1.0),
    ] {
        let work = format!("Admitted, {choice}, {clients} clients");
        let peer = (peer, &added(theirs, &bare));
        added(ours, &bare).print_cost(&work, "ns", peer, Target::AtLeast(target));
    }
}

/// What any layer must do: find the address, read the clock, take one lock and add its headers.
/// Here their values are constants, which cost neither digits nor allocations.
fn floor() {
    static NAMES: [HeaderName; 5] = [
        HeaderName::from_static("x-ratelimit-limit"),
        HeaderName::from_static("x-ratelimit-remaining"),
        HeaderName::from_static("x-ratelimit-reset"),
        HeaderName::from_static("ratelimit-policy"),
        HeaderName::from_static("ratelimit"),
    ];
    let (load, clock, bucket) =
        (Load::new(1, StatusCode::OK), Clock::system(), SpinMutex::<_>::new(None));
    let least = |headers: usize| {
        let (clock, bucket) = (&clock, &bucket);
        service_fn(move |request: Request<Body>| {
            let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().copied();
            black_box(bucket.lock().replace((peer, clock.now())));
            let Ok(mut response) = app(request).into_inner();
            for name in &NAMES[..headers] {
                response.headers_mut().insert(name, const { HeaderValue::from_static("1") });
            }
            ready(Ok(response))
        })
    };
    let [bare, none, three, five, quiet, with_headers] = take_turns([
        &mut load.timer(service_fn(app)),
        &mut load.timer(least(0)),
        &mut load.timer(least(3)),
        &mut load.timer(least(5)),
        &mut load.timer(theirs!(ROOMY).layer(service_fn(app))),
        &mut load.timer(theirs!(ROOMY, use_headers).layer(service_fn(app))),
    ]);
    for (count, least, theirs) in
        [(0, &none, &quiet), (3, &three, &with_headers), (5, &five, &with_headers)]
    {
        let work = format!("Only the address, the clock, one lock and {count} constant headers");
        let peer = ("tower_governor's whole layer", &added(theirs, &bare));
        added(least, &bare).print_cost(&work, "ns", peer, Target::None);
    }
}

/// axum clones and boxes each layer for each request, which the rows above leave out.
fn in_a_router() {
    let load = Load::new(100_000, StatusCode::OK);
    let [bare, ours, theirs] = take_turns([
        &mut load.timer(router().with_state::<()>(())),
        &mut load.timer(router().layer(ours_with_headers("legacy")).with_state::<()>(())),
        &mut load.timer(router().layer(theirs!(ROOMY, use_headers)).with_state::<()>(())),
    ]);
    let peer = ("tower_governor, 2 headers", &added(&theirs, &bare));
    let work = "In an axum router, 3 legacy headers, 100000 clients";
    added(&ours, &bare).print_cost(work, "ns", peer, Target::None);
}

/// The whole time of a refusal, since the app does not run.
fn refused(clients: usize) {
    let (load, app) = (Load::new(clients, StatusCode::TOO_MANY_REQUESTS), service_fn(app));
    let [ours, theirs] = take_turns([
        &mut load.timer(ours("", "'ip'", 1).layer(app)),
        &mut load.timer(theirs!(1, use_headers).layer(app)),
    ]);
    let work = format!("Refused, {clients} clients");
    ours.print_cost(&work, "ns", ("tower_governor", &theirs), Target::AtLeast(4.0));
}

#[derive(Clone)]
struct Customer(&'static str);

/// Each source of identity, on an ordinary request and on one of 4 KB.
fn sources() {
    let padding =
        |piece: &str, separator: &str| [piece, separator].concat().repeat(4096 / (piece.len() + 1));
    let key = "sk_live_0123456789abcdef";
    let from = |source: &str| format!("api_key = '{source}'");
    let forwarded = format!("{PROXY}\nclient_ip_header = 'forwarded'");
    let ranges: Vec<_> =
        (0..1000).map(|n| format!("'11.{}.{}.0/24'", n / 100, n % 100 * 2)).collect();
    let many_proxies = format!("trusted_proxies = [{}, '10.0.0.0/8']", ranges.join(","));
    let (xff, client) = ("x-forwarded-for", "203.0.113.7");
    for (name, settings, per, header, value) in [
        ("header", from("header:x-api-key"), "api_key", "x-api-key", key.into()),
        ("header, 4 KB", from("header:x-api-key"), "api_key", "x-api-key", padding(key, "-")),
        ("bearer", from("bearer"), "api_key", "authorization", format!("Bearer {key}")),
        ("cookie", from("cookie:k"), "api_key", "cookie", format!("theme=dark; k={key}")),
        ("cookie, 4 KB", from("cookie:k"), "api_key", "cookie", padding("theme=dark", ";") + "k=1"),
        ("query", from("query:k"), "api_key", "", format!("page=2&k={key}")),
        ("query, 4 KB", from("query:k"), "api_key", "", padding("page=2", "&") + "k=1"),
        ("path", "org = 'path:org'".into(), "org", "", String::new()),
        ("identify_from", "tenant = 'code'".into(), "tenant", "", String::new()),
        ("X-Forwarded-For", PROXY.into(), "ip", xff, format!("{client}, 10.1.1.1")),
        ("X-Forwarded-For, 4 KB", PROXY.into(), "ip", xff, padding("192.0.2.1", ",") + client),
        ("X-Forwarded-For, 1000 trusted ranges", many_proxies, "ip", xff, client.into()),
        ("Forwarded", forwarded, "ip", "forwarded", "for=\"[2001:db8::7]:80\";proto=https".into()),
    ] {
        let mut load = Load::new(1, StatusCode::OK);
        load.picks.truncate(CALLS / 10);
        if header.is_empty() {
            *load.template.uri_mut() = format!("/orgs/acme/items?{value}").parse().expect("a URI");
        } else {
            load.template.headers_mut().insert(header, value.parse().expect("a header value"));
        }
        let mut layer =
            ours(&format!("headers = 'none'\n[identity]\n{settings}"), &format!("'{per}'"), ROOMY);
        if per == "tenant" {
            load.template.extensions_mut().insert(Customer("acme"));
            layer = layer.identify_from(|customer: &Customer| Identity::new().tenant(customer.0));
        }
        let [bare, ours] = take_turns([
            &mut load.timer(router().with_state::<()>(())),
            &mut load.timer(router().layer(layer).with_state::<()>(())),
        ]);
        added(&ours, &bare).print(&format!("In an axum router, by {name}"), "ns", Target::None);
    }
}

fn main() {
    section("Time that the layer adds");
    for (name, part) in [
        ("hot", (|| admitted(1)) as fn()),
        ("100k", || admitted(100_000)),
        ("floor", floor),
        ("router", in_a_router),
        ("refused", || [1, 100_000].into_iter().for_each(refused)),
        ("sources", sources),
    ] {
        if wanted(name) {
            part();
        }
    }
}
