#!/usr/bin/env bash
# Usage: server-images.sh FOLDER DEBIAN
# Makes FOLDER/prometheus.tar, which has no shell, and FOLDER/nginx.tar, from the packages that are unpacked in DEBIAN.
set -euo pipefail
source "$(dirname "$0")/pack.sh"
cd "$1"
debian=$2
umask 022

add_program() {
  mkdir -p root/{bin,lib}
  cp "$debian/$1" root/bin/
  for library in $(LD_LIBRARY_PATH=$(echo "$debian"/{usr/,}lib/*-linux-gnu | tr ' ' :) ldd "$debian/$1" | grep -o '/[^ ]*'); do
    if [[ $library == "$debian"/* ]]; then cp -L "$library" root/lib/; else cp -L --parents "$library" root/; fi
  done
}

add_program usr/bin/prometheus
pack prometheus '["local.test/prometheus:1"]' '{ "Env": ["PATH=/bin"], "Entrypoint": ["prometheus"] }'
rm -r root

add_busybox
add_program usr/sbin/nginx
echo "root:x:0:" >root/etc/group
mkdir -p root/var/{lib,log}/nginx
pack nginx '["local.test/nginx:1"]' '{ "Env": ["PATH=/bin"], "Entrypoint": ["nginx"] }'
rm -r root
