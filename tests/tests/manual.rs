//! The manual holds together. Its Rust examples are this crate's doctests.

use std::fs::read_to_string;

use flyball_tests::manual_pages;

fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches(['#', ' '])
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    for page in manual_pages() {
        let text = read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part = || {
                read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(
                target.exists() && (part.is_empty() || has_part()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn every_page_is_in_the_readme_and_has_its_examples_run() {
    let (readme, doctests) = (include_str!("../../README.md"), include_str!("../src/lib.rs"));
    for page in manual_pages().iter().filter(|page| !page.ends_with("README.md")) {
        let (path, text) = (page.display().to_string(), read_to_string(page).unwrap());
        let name = &path[env!("CARGO_MANIFEST_DIR").len() - "tests".len()..];
        assert!(readme.contains(name), "{name} is not in the README");
        assert!(!text.contains("```rust") || doctests.contains(name), "{name} is not a doctest");
        let is_all_run = !text.contains("```rust,") || name.ends_with("rust-agent.md");
        assert!(is_all_run, "{name} has an example that does not run");
    }
}

/// The program needs a key, so as a doctest it is only compiled.
#[test]
fn the_agent_of_the_readme_and_its_tutorial_is_the_example_that_is_tested() {
    let code = |page: &str| {
        let blocks = page.split("```rust,no_run\n").skip(1);
        blocks.filter_map(|rest| rest.split("```").next()).collect::<Vec<_>>().join("\n")
    };
    let (_, example) = include_str!("../examples/refund.rs").split_once(")]\n\n").unwrap();
    assert_eq!(code(include_str!("../../docs/tutorials/rust-agent.md")), example);
    let in_readme = code(include_str!("../../README.md"));
    assert!(!in_readme.is_empty() && example.starts_with(&in_readme));
}
