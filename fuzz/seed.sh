#!/usr/bin/env bash
# Fills fuzz/corpus from the fixtures. Then: cargo +nightly fuzz run --sanitizer none TARGET
set -euo pipefail
cd "$(dirname "$0")"
fixtures=../tests/fixtures
mkdir -p corpus/{arch_lists,code,cubin,fatbin,lines,names,packages,policies,ptx,snapshots}

# Writes each line of standard input to a file of its own.
one_per_line() {
    local count=0 line
    while IFS= read -r line; do
        count=$((count + 1))
        printf %s "$line" >"corpus/$1/seed$count"
    done
}

cp "$fixtures"/bin/containers/* "$fixtures"/bin/{hosts,clang}/* "$fixtures"/bin/rdc/*.o corpus/fatbin
cp "$fixtures"/bin/host/*.dll "$fixtures"/linking/{*.so,new/*} corpus/fatbin
cp "$fixtures"/amd/*.{so,co,hsaco,obj,o} corpus/fatbin
cp "$fixtures"/bin/cubin/* "$fixtures/bin/code/calls.cubin" corpus/cubin
# Its code is aligned in the file, so the whole of it will do as instructions.
cp "$fixtures/bin/code/calls.cubin" corpus/code
cp "$fixtures"/bin/ptx/* "$fixtures/bin/code/changes-1/k.ptx" corpus/ptx
cp ../tests/formats/*.lock corpus/snapshots
cp ../tests/formats/*.yml ../policies/*.yml corpus/policies
tail -n +2 "$fixtures/expected/kernels.tsv" | cut -f3 | sort -u | one_per_line names
printf '%s\n' '7.5 8.0;9.0a,12.0+PTX' '90-real;100f-virtual' 'sm_90a compute_90' 'Ampere' \
    '-gencode arch=compute_80,code=[sm_80,compute_80]' 'RTX 5090,Jetson Orin' '535.104.05' \
    'gfx90a:xnack-;gfx11-generic' |
    one_per_line arch_lists

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
members=$work/members upper=$work/upper image=$work/image
mkdir -p "$members" "$upper"/{a.dist-info,conda-meta,var/lib/dpkg/info} "$image/blobs/sha256"
cp "$fixtures/bin/ptx/debug.ptx" "$members/k.ptx"
ln "$members/k.ptx" "$members/hard.ptx"
ln -s k.ptx "$members/soft.so"
truncate -s 64K "$members/sparse.so" && echo end >>"$members/sparse.so"
for format in gnu v7 pax; do
    sparse=$([[ $format == v7 ]] || echo --sparse)
    tar -C "$members" --format=$format -b 1 ${sparse:+"$sparse"} -cf "corpus/packages/$format" .
done
for tool in gzip bzip2 xz zstd; do
    if command -v $tool >/dev/null; then $tool <corpus/packages/pax >"corpus/packages/$tool"; fi
done
python3 -m zipfile -c corpus/packages/zip "$members/k.ptx" corpus/packages/gzip
ar rc corpus/packages/ar "$members/k.ptx" corpus/packages/zip
cp "$fixtures"/packages/*.{rpm,xz,7z,lz4} corpus/packages
if command -v cpio >/dev/null; then
    (cd "$members" && find . | cpio --quiet -o -H newc) >corpus/packages/cpio
fi

root=$work/root
mkdir -p "$root"/{etc/ld.so.conf.d,opt,usr/lib}
cp "$fixtures"/linking/{nccl,glibcxx,old-abi}.so "$fixtures"/linking/new/{libcuda.so.1,libc10.so} "$root/opt"
cp "$fixtures"/linking/old/{libnccl.so.2,libstdc++.so.6} "$root/usr/lib"
echo 'include ld.so.conf.d/*.conf' | tee "$root/etc/os-release" >"$root/etc/ld.so.conf"
echo /opt >"$root/etc/ld.so.conf.d/opt.conf"
tar -C "$root" -b 1 -cf corpus/packages/root .

# Docker's old layout needs no digests, so a change to a layer reaches the file system.
touch "$upper"/{.wh.k.ptx,conda-meta/.wh..wh..opq}
ln -s /conda-meta/.. "$upper/here"
printf 'Name: a\nPackage: a\nVersion: 1\n' | tee "$upper/a.dist-info/METADATA" >"$upper/var/lib/dpkg/status"
echo hard.ptx | tee "$upper/a.dist-info/RECORD" >"$upper/var/lib/dpkg/info/a.list"
echo '{"name":"a","version":"1","files":["hard.ptx"]}' >"$upper/conda-meta/a.json"
cp corpus/packages/gnu "$image/a.tar"
tar -C "$upper" -b 1 -cf "$image/b.tar" .
echo '{"os":"linux","architecture":"amd64"}' >"$image/c.json"
echo '[{"Config":"c.json","Layers":["a.tar","b.tar"]},{"Config":"c.json","Layers":["a.tar"]}]' >"$image/manifest.json"
tar -C "$image" -b 1 -cf corpus/packages/docker a.tar b.tar c.json manifest.json

# Stores standard input as a blob, and prints its descriptor.
blob() {
    local digest
    digest=$(tee "$work/blob" | sha256sum | cut -c-64)
    mv "$work/blob" "$image/blobs/sha256/$digest"
    echo "{\"digest\":\"sha256:$digest\"}"
}
config=$(blob <"$image/c.json")
layer=$(blob <corpus/packages/gzip)
manifest=$(echo "{\"config\":$config,\"layers\":[$layer]}" | blob)
echo "{\"manifests\":[$manifest]}" >"$image/index.json"
tar -C "$image" -b 1 -cf corpus/packages/oci blobs index.json

python3 - "$fixtures"/bin/lines/lineinfo-*.fatbin <<'PYTHON'
import pathlib, re, sys

# A DWARF 2 or 3 line table, known by its standard opcode lengths, 15 bytes in.
for path in map(pathlib.Path, sys.argv[1:]):
    data = path.read_bytes()
    for found in re.finditer(b"\0\1\1\1\1\0\0\0\1", data):
        start = found.start() - 15
        size = 4 + int.from_bytes(data[start : start + 4], "little")
        pathlib.Path(f"corpus/lines/{path.stem}-{start}").write_bytes(data[start : start + size])
PYTHON
