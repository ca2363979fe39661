//! Holds the manual to the code: its Rust samples are doctests, and its policies must load.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../", $path))]
            mod $name {}
        )*

        #[cfg(test)]
        const PAGES: &[(&str, &str)] = &[$(($path, include_str!(concat!("../", $path)))),*];
    };
}

pages! {
    readme = "README.md",
    accuracy = "docs/accuracy.md",
    admin = "docs/admin.md",
    algorithms = "docs/algorithms.md",
    architecture = "docs/architecture.md",
    binary = "docs/binary.md",
    failure = "docs/failure.md",
    from_tower_governor = "docs/from-tower-governor.md",
    identity = "docs/identity.md",
    monitoring = "docs/monitoring.md",
    performance = "docs/performance.md",
    policy = "docs/policy.md",
    responses = "docs/responses.md",
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use ratelimit_core::Policy;

    use super::PAGES;

    const ROOT: &str = env!("CARGO_MANIFEST_DIR");

    #[test]
    fn every_page_is_listed_here_and_in_the_readme() {
        for file in std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap() {
            let path = format!("docs/{}", file.unwrap().file_name().display());
            if path.ends_with(".md") {
                assert!(PAGES.iter().any(|(listed, _)| *listed == path), "{path}");
                assert!(PAGES[0].1.contains(&format!("]({path})")), "{path}");
            }
        }
    }

    #[test]
    fn every_toml_sample_parses_and_every_policy_loads() {
        let mut policies = 0;
        for (path, page) in PAGES {
            for block in page.split("```toml").skip(1) {
                let (kind, rest) = block.split_once('\n').unwrap();
                let (sample, _) = rest.split_once("```").unwrap();
                sample.parse::<toml::Table>().unwrap_or_else(|error| panic!("{path}: {error}"));
                if kind.is_empty() {
                    Policy::from_toml(sample).unwrap_or_else(|error| panic!("{path}: {error}"));
                    policies += 1;
                }
            }
        }
        assert!(policies > 10);
    }

    #[test]
    fn every_link_to_a_file_leads_somewhere() {
        for (path, page) in PAGES {
            let folder = Path::new(ROOT).join(path).with_file_name("");
            for link in page.split("](").skip(1) {
                let target = link.split([')', '#']).next().unwrap();
                assert!(target.contains("://") || folder.join(target).exists(), "{path}: {target}");
            }
        }
    }
}
