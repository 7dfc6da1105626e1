//! The fields are an interface: add, never rename.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::baseline::diff::{Diff, FileDiff, LoneFile};
use crate::baseline::host::HostChange;
use crate::baseline::package::{PackageChange, Parts};
use crate::gpu::Route;
use crate::inventory::resource::UNBOUNDED;
use crate::report::escape::write_json;

pub(crate) fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let report = json!({
        "version": 1,
        "unchanged_files": diff.unchanged_files,
        "added_files": diff.added_files.iter().map(lone).collect::<Value>(),
        "removed_hosts": diff.removed_hosts.iter().map(|file| file.name.as_str()).collect::<Value>(),
        "removed_files": diff.removed_files.iter().map(lone).collect::<Value>(),
        "packages": diff.packages.iter().map(package).collect::<Value>(),
        "files": diff.files.iter().map(file).collect::<Value>(),
        "notes": Vec::from_iter(diff.ties.iter().cloned().chain(diff.recorded.caveat())),
        "hosts": diff.hosts.iter().map(host).collect::<Value>(),
    });
    write_json(&report, out)
}

fn lone(file: &LoneFile) -> Value {
    json!({"file": file.name, "kernels": file.kernels})
}

fn names(items: &[impl ToString]) -> Value {
    items.iter().map(ToString::to_string).collect()
}

fn unpacked(parts: [Parts; 2]) -> Value {
    json!({
        "device_code": change(parts.map(|it| it.device_code)),
        "host_code": change(parts.map(|it| it.host_code)),
        "other_files": change(parts.map(|it| it.other_files)),
    })
}

fn package(package: &PackageChange) -> Value {
    json!({
        "package": package.name,
        "bytes": change(package.bytes),
        "unpacked": package.parts.map(unpacked),
        "members": sized("member", &package.members),
    })
}

fn host(host: &HostChange) -> Value {
    json!({
        "file": host.name,
        "added_libraries": names(&host.added),
        "removed_libraries": names(&host.removed),
        "dropped_libraries": names(&host.dropped),
        "runtime": change(host.runtimes.each_ref().map(|it| Some(it.as_ref()?.1.to_string()))),
        "driver": change(host.needs.map(|need| need.map(|need| need.driver().short()))),
        "cause": change(host.needs.map(|need| need.map(|need| need.to_string()))),
    })
}

fn counted(items: &[(String, usize)]) -> Value {
    items.iter().map(|(name, kernels)| json!({"template": name, "kernels": kernels})).collect()
}

fn sized(key: &str, items: &[(String, [u64; 2])]) -> Value {
    items.iter().map(|(name, bytes)| json!({key: name, "bytes": change(*bytes)})).collect()
}

fn change([old, new]: [impl serde::Serialize; 2]) -> Value {
    json!({"old": old, "new": new})
}

fn file(file: &FileDiff) -> Value {
    let coverage = file.coverage.iter().map(|item| {
        json!({"gpus": names(&item.gpus), "kernels": item.kernels, "route": change(item.routes.map(Route::name))})
    });
    let drivers = file.drivers.iter().map(|item| {
        let causes = item.needs.map(|need| need.map(|need| need.to_string()));
        json!({"gpus": names(&item.gpus), "driver": change(item.drivers.map(|driver| driver.short())), "cause": change(causes)})
    });
    let sizes = file
        .sizes
        .iter()
        .map(|(target, bytes)| json!({"arch": target.to_string(), "stored_bytes": change(*bytes)}));
    let resources = file.resources.iter().map(|item| {
        json!({
            "template": item.template,
            "resource": item.resource.key(),
            "worse": item.worse,
            "better": item.better,
            "kernel": item.label,
            "image": item.image.to_string(),
            "figure": change(item.figures.map(|figure| Some(figure).filter(|&figure| figure != UNBOUNDED))),
            "by_template": item.is_by_template,
            "occupancy": item.occupancy.as_ref().map(|step| {
                json!({"block_size": step.block_size, "assumed": step.is_assumed, "percent": change(step.percents)})
            }),
        })
    });
    let instructions = file.instructions.iter().map(|item| {
        json!({
            "template": item.template,
            "kind": item.change.setback.name(),
            "worse": item.kernels,
            "kernel": item.label,
            "image": item.change.image.to_string(),
            "count": item.change.counts.map(change),
        })
    });
    json!({
        "file": file.name,
        "kernels": change(file.kernels),
        "stored_bytes": change(file.stored_bytes),
        "coverage": coverage.collect::<Value>(),
        "drivers": drivers.collect::<Value>(),
        "sizes": sizes.collect::<Value>(),
        "grown": sized("template", &file.grown),
        "added": counted(&file.added),
        "renamed": file.renamed.iter().map(|names| change(names.clone())).collect::<Value>(),
        "removed": counted(&file.removed),
        "resources": resources.collect::<Value>(),
        "instructions": instructions.collect::<Value>(),
    })
}
