//! Forward auth behind real proxies, configured with the manual's snippets.

use std::{fs, net::SocketAddr, process::Stdio};

use anyhow::{Context, Result};
use axum::Router;
use ratelimit_testbed::{fixture::wait_until, http::Demo};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
    process::{Child, Command},
};

use crate::support::{free_address, run, sample, serve};

/// `serve`, an app, and a proxy before both. The proxy writes `access.log`.
struct Site {
    limiter: Demo,
    app: SocketAddr,
    front: SocketAddr,
    files: TempDir,
    proxy: Option<Child>,
}

impl Site {
    async fn new() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let app = listener.local_addr()?;
        let echo = Router::new().fallback(async |body: String| format!("app got {body:?}"));
        tokio::spawn(axum::serve(listener, echo).into_future());
        let limiter = serve(sample("toml"), &[]).await?;
        Ok(Self { limiter, app, front: free_address(), files: TempDir::new()?, proxy: None })
    }

    fn snippet(&self, language: &str) -> String {
        let snippet = sample(language).replace("127.0.0.1:8080", &self.app.to_string());
        snippet.replace("127.0.0.1:3000", &self.limiter.address().to_string())
    }

    async fn start(&mut self, command: &str, (name, configuration): (&str, String)) -> Result<()> {
        let directory = self.files.path();
        fs::write(directory.join(name), configuration)?;
        let (program, arguments) = command.split_once(' ').unwrap();
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(directory).kill_on_drop(true);
        command.envs(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, directory)));
        command.stdout(Stdio::null()).stderr(fs::File::create(directory.join("errors"))?);
        self.proxy = Some(command.spawn().with_context(|| format!("{program} is not on PATH"))?);
        let serves = || async { Ok(self.send(9, "GET /", "").await?.starts_with("200")) };
        let started = wait_until("the proxy serves", serves).await;
        started.with_context(|| fs::read_to_string(directory.join("errors")).unwrap_or_default())
    }

    /// Sends from 127.0.0.`client`, which is no trusted proxy. Returns the response from its
    /// status on, in lower case.
    async fn send(&self, client: u8, line: &str, headers: &str) -> Result<String> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, client], 0).into())?;
        let (mut stream, mut response) = (socket.connect(self.front).await?, String::new());
        let rest = "Host: shop.example\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody";
        stream.write_all(format!("{line} HTTP/1.1\r\n{headers}{rest}").as_bytes()).await?;
        stream.read_to_string(&mut response).await?;
        Ok(response.split_once(' ').context("no status")?.1.to_lowercase())
    }

    /// `disagreeing` is the status for a client's own `X-Original-*` headers.
    async fn assert_limits(&self, disagreeing: &str) -> Result<()> {
        let expect = async |client, line, headers: &str, status: &str| {
            let response = self.send(client, line, headers).await.unwrap();
            assert!(response.starts_with(status), "{line} {headers}{response}");
            response
        };
        for _ in 0..2 {
            assert!(expect(2, "POST /login", "", "200").await.contains(r#"app got "body""#));
        }
        let refusal = expect(2, "POST /login", "", "429").await;
        assert!(refusal.contains("\r\nretry-after: 1"), "{refusal}");
        assert!(refusal.contains("\r\nratelimit: login;a=0"), "{refusal}");

        for forged in [
            "X-Forwarded-For: 203.0.113.7",
            "X-Forwarded-For: 203.0.113.7, 127.0.0.1\r\nX-Forwarded-For: 127.0.0.1",
            "X-Real-IP: 203.0.113.7\r\nForwarded: for=203.0.113.7",
            "X-Forwarded-Uri: /",
            "X-Forwarded-Method: GET",
            "X_Forwarded_Uri: /\r\nX-Forwarded-Prefix: /other",
            "Connection: X-Forwarded-For, X-Forwarded-Method, X-Forwarded-Uri",
        ] {
            expect(2, "POST /login", &format!("{forged}\r\n"), "429").await;
        }
        for line in ["POST //login/", "POST /a/../%6cogin", "POST /login?refuse=200&a=<b>"] {
            expect(2, line, "", "429").await;
        }
        for forged in ["X-Original-URI: /\r\n", "X-Original-Method: GET\r\n"] {
            expect(2, "POST /login", forged, disagreeing).await;
        }
        expect(2, "GET /login", "", "200").await;
        expect(3, "POST /login", "", "200").await;
        self.assert_log_replays().await
    }

    /// The proxy's own log, through the same policy, shows the same refusals.
    async fn assert_log_replays(&self) -> Result<()> {
        let log = || fs::read_to_string(self.files.path().join("access.log"));
        wait_until("all is logged", || async { Ok(log()?.contains("127.0.0.3")) }).await?;
        let policy = [("p", sample("toml").as_bytes())];
        let report = run(&["replay", "--policy", "p", "--json"], &policy, log()?.as_bytes()).json();
        assert!(report["refused"] == 13 && report["skipped"] == 0, "{report}\n{}", log()?);
        assert_eq!(report["subjects"][0]["subject"], "ip 127.0.0.2");
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx() -> Result<()> {
    let mut site = Site::new().await?;
    let server = site.snippet("nginx").replace("listen 80;", &format!("listen {};", site.front));
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"));
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log access.log; {} {server} }}",
        temporary.concat()
    );
    site.start("nginx -e stderr -p . -c nginx.conf", ("nginx.conf", configuration)).await?;
    site.assert_limits("429").await?;
    assert!(site.send(4, "POST /login", "").await?.contains("\r\nratelimit: login;a=1"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs caddy"]
async fn caddy() -> Result<()> {
    let mut site = Site::new().await?;
    let port = site.front.port();
    let opening = format!(
        "{{\n admin off\n}}\nhttp://:{port} {{\n bind 127.0.0.1\n log {{\n output file access.log\n }}"
    );
    let configuration = site.snippet("caddyfile").replace("shop.example {", &opening);
    site.start("caddy run --config Caddyfile", ("Caddyfile", configuration)).await?;
    site.assert_limits("429").await
}

#[tokio::test]
#[ignore = "needs traefik"]
async fn traefik() -> Result<()> {
    let mut site = Site::new().await?;
    let command = format!(
        "traefik --entrypoints.web.address={} --providers.file.filename=routes.yml
         --accesslog.filepath=access.log --accesslog.format=json
         --global.checknewversion=false --global.sendanonymoususage=false",
        site.front
    );
    site.start(&command, ("routes.yml", site.snippet("yaml"))).await?;
    site.assert_limits("400").await
}
