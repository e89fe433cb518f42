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
        "frontier-cli",
        "frontier-python",
    ] {
        let mut modules = BTreeMap::new();
        read_modules(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"),
            &Vec::new(),
            &mut modules,
        );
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
