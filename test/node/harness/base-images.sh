#!/usr/bin/env bash
# Usage: base-images.sh FOLDER NODE_PREFIX
# Makes FOLDER/busybox.tar, for the tests' apps, and FOLDER/node.tar, which stands in for node:24-slim.
set -euo pipefail
source "$(dirname "$0")/pack.sh"
cd "$1"
prefix=$2
umask 022

add_busybox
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
