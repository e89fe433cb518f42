//! The layout of the source of all the crates.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path within its crate.
type Module = Vec<String>;

fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module =
            if ["lib", "main"].contains(&name) { Vec::new() } else { [&parent[..], &[name.into()]].concat() };
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

fn modules_of(package: &str) -> BTreeMap<Module, String> {
    let (mut modules, crates) = (BTreeMap::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    read_modules(&crates.join(package).join("src"), &Vec::new(), &mut modules);
    modules
}

/// Every path that the unindented `use` items name, with `super` and `crate` resolved.
fn imported_paths(module: &Module, source: &str) -> Vec<Module> {
    let items = source.split(";\n").filter_map(|item| {
        ["\nuse ", "\npub use ", "\npub(crate) use "]
            .iter()
            .find_map(|start| Some(format!("\n{item}").split_once(start)?.1.to_owned()))
    });
    let mut paths = Vec::new();
    for item in items {
        let (prefix, names) = item.split_once('{').unwrap_or(("", &item));
        for name in names.trim_end_matches('}').split(',') {
            let mut path = module.clone();
            for segment in format!("{prefix}{}", name.trim()).split("::") {
                match segment {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    _ => path.push(segment.into()),
                }
            }
            paths.push(path);
        }
    }
    paths
}

/// The module that defines what a path names, following the crate root's re-exports.
fn defining_module(path: &Module, modules: &BTreeMap<Module, String>) -> Module {
    let module = (0..=path.len())
        .rev()
        .map(|length| path[..length].to_vec())
        .find(|it| modules.contains_key(it))
        .unwrap();
    let is_export = |export: &Module| {
        export.len() > 1 && export.last() == path.first() && modules.contains_key(&export[..1])
    };
    match module[..] {
        [] => imported_paths(&module, &modules[&module])
            .into_iter()
            .find(is_export)
            .map_or(module, |it| defining_module(&it, modules)),
        _ => module,
    }
}

#[test]
fn no_file_imports_itself_by_way_of_others() {
    let (mut tangled, mut imports_seen) = (Vec::new(), 0);
    for name in [
        "robots-policy",
        "polite-frontier",
        "polite-crawler",
        "frontier-control",
        "frontier-proxy",
        "frontier-cli",
        "frontier-python",
    ] {
        let modules = modules_of(name);
        let imports_of = |(module, source): (&Module, &String)| {
            let paths = imported_paths(module, source);
            let imported = paths.iter().map(|path| defining_module(path, &modules));
            (module.clone(), imported.filter(|other| other != module).collect::<BTreeSet<_>>())
        };
        let mut imports: BTreeMap<_, _> = modules.iter().map(imports_of).collect();
        imports_seen += imports.values().map(BTreeSet::len).sum::<usize>();
        // Whatever is left once every module that imports nothing has been taken away lies on or above a cycle.
        while let Some(leaf) =
            imports.iter().find(|(_, imported)| imported.is_empty()).map(|(leaf, _)| leaf.clone())
        {
            imports.remove(&leaf);
            imports.values_mut().for_each(|imported| _ = imported.remove(&leaf));
        }
        tangled.extend(
            imports.into_iter().map(|(module, imported)| format!("{name} {module:?} imports {imported:?}")),
        );
    }
    assert!(tangled.is_empty() && imports_seen > 300, "{tangled:#?}");
}

/// Each crate's folders from the top down. One may use those in a later row, and no other.
const LAYERS: [(&str, &[&[&str]]); 2] = [
    (
        "polite-frontier",
        &[
            &["simulation", "fuzzing"],
            &["api", "checkup"],
            &["driver"],
            &["scheduler"],
            &["seen", "signing", "store", "url"],
            &["format"],
            &["clock", "error"],
        ],
    ),
    (
        "polite-crawler",
        &[
            &["fuzzing"],
            &["crawl", "report", "rows"],
            &["visit"],
            &["output"],
            &["record"],
            &["scope"],
            &["read"],
            &["fetch"],
            &["error"],
        ],
    ),
];

#[test]
fn each_folder_uses_only_those_below_it() {
    let (mut upward, mut crossings) = (Vec::new(), 0);
    for (name, layers) in LAYERS {
        let row_of = |folder: &str| {
            let row = layers.iter().position(|row| row.contains(&folder));
            row.unwrap_or_else(|| panic!("{name} has a folder {folder} that is in no layer"))
        };
        let modules = modules_of(name);
        // A file of tests may use anything.
        let files = modules.iter().filter(|(module, _)| module.last().is_some_and(|name| name != "tests"));
        for (module, source) in files {
            let imported =
                imported_paths(module, source).into_iter().map(|path| defining_module(&path, &modules));
            for other in imported.filter(|other| other.first().is_some_and(|folder| *folder != module[0])) {
                crossings += 1;
                if row_of(&other[0]) <= row_of(&module[0]) {
                    upward.push(format!("{name} {module:?} imports {other:?}"));
                }
            }
        }
    }
    assert!(upward.is_empty() && crossings > 200, "{upward:#?}");
}

#[test]
fn the_scheduler_has_no_runtime_and_reads_no_clock() {
    let modules = modules_of("polite-frontier");
    let of_the_scheduler =
        modules.iter().filter(|(module, _)| module.first().is_some_and(|it| it == "scheduler"));
    assert!(of_the_scheduler.clone().count() > 50);
    // A reply is made by the caller, and notes when.
    for (module, source) in of_the_scheduler.filter(|(module, _)| module[..] != ["scheduler", "reply"]) {
        let source = source.split("#[cfg(test)]\nmod tests").next().unwrap();
        for name in ["tokio::", "std::fs", "Instant::now", "SystemTime::now"] {
            assert!(!source.contains(name), "{module:?} uses {name}");
        }
    }
}
