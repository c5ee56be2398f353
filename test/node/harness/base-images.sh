#!/usr/bin/env bash
# Usage: base-images.sh FOLDER NODE_PREFIX
# Makes FOLDER/busybox.tar, for the tests' apps, and FOLDER/node.tar, which stands in for node:24-slim.
set -euo pipefail
cd "$1"
prefix=$2
umask 022

# Usage: pack NAME TAGS_JSON CONFIG_JSON. Packs the folder `root` as an image of one layer.
pack() {
  tar -C root -cf layer.tar .
  digest=$(sha256sum layer.tar | cut -d' ' -f1)
  cat >config.json <<END
{ "architecture": "$(dpkg --print-architecture)", "os": "linux", "config": $3,
  "history": [{ "created": "1970-01-01T00:00:00Z" }], "rootfs": { "type": "layers", "diff_ids": ["sha256:$digest"] } }
END
  echo "[{ \"Config\": \"config.json\", \"RepoTags\": $2, \"Layers\": [\"layer.tar\"] }]" >manifest.json
  tar --remove-files -cf "$1.tar" config.json manifest.json layer.tar
}

mkdir -p root/{bin,etc,root,tmp,usr/bin}
chmod 1777 root/tmp
echo "root:x:0:0::/root:/bin/sh" >root/etc/passwd
cp "$(command -v busybox)" root/bin/
for name in $(busybox --list | grep -vx busybox); do ln -s busybox "root/bin/$name"; done
ln -s /bin/busybox root/usr/bin/env
# Its own command makes it the pods' sandbox too.
pack busybox '["local.test/busybox:1", "local.test/busybox:2"]' \
  '{ "Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 2147483 & wait"] }'

mkdir -p root/usr/local/{bin,lib}
cp -a "$prefix"/bin/{node,npm,npx} root/usr/local/bin/
cp -a "$prefix/lib/node_modules" root/usr/local/lib/
for library in $(env -u LD_LIBRARY_PATH ldd "$prefix/bin/node" | grep -o '/[^ ]*'); do
  if [[ $library == "$prefix"/* ]]; then cp -L "$library" root/usr/local/lib/; else cp -L --parents "$library" root/; fi
done
pack node '["docker.io/library/node:24-slim"]' '{ "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["node"] }'
rm -r root
