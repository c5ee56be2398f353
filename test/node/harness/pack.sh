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

# Puts BusyBox into the folder `root`.
add_busybox() {
  mkdir -p root/{bin,etc,root,tmp,usr/bin}
  chmod 1777 root/tmp
  echo "root:x:0:0::/root:/bin/sh" >root/etc/passwd
  cp "$(command -v busybox)" root/bin/
  for name in $(busybox --list | grep -vx busybox); do ln -s busybox "root/bin/$name"; done
  ln -s /bin/busybox root/usr/bin/env
}
