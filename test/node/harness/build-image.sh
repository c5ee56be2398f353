#!/usr/bin/env bash
# Usage: build-image.sh STORE BASE.tar CONTEXT TAG OUT.tar
# Builds CONTEXT/infra/Dockerfile with no daemon, over the image in BASE.tar. STORE keeps the layers.
set -euo pipefail
store=$1 base=$2 context=$3 tag=$4 out=$5

if [[ $$ != 1 ]]; then
  echo "build-image.sh runs only in namespaces of its own. Use \`npm run test:node\`." >&2
  exit 1
fi

# `npm ci` in the image reaches the registry as the host's npm does, and shares its cache.
npm_cache=$(npm config get cache)
cafile=$(npm config get cafile)
registry=$(npm config get registry)
mkdir -p "$npm_cache"

# Whatever buildah writes outside its store ends with this mount namespace.
for place in /var/lib /var/cache /var/tmp; do mount --no-mtab -t tmpfs tmpfs "$place"; done
export TMPDIR=/var/lib
cd "$TMPDIR"
# buildah runs itself again without LD_LIBRARY_PATH, and must still find its libraries.
IFS=: read -ra libraries <<<"$LD_LIBRARY_PATH"
/sbin/ldconfig -X -C "$PWD/ld.so.cache" "${libraries[@]}"
mount --no-mtab --bind ld.so.cache /etc/ld.so.cache
echo '{ "default": [{ "type": "insecureAcceptAnything" }] }' >policy.json
printf '[network]\nnetwork_config_dir = "%s/networks"\n' "$PWD" >containers.conf
export CONTAINERS_CONF=$PWD/containers.conf
printf 'registry=%s\nprefer-offline=true\naudit=false\nupdate-notifier=false\ncafile=/root/ca.pem\n' "$registry" >npmrc
if [[ -f $cafile ]]; then cp "$cafile" ca.pem; else node -p 'tls.rootCertificates.join("\n")' >ca.pem; fi

buildah() { command buildah --root "$store" --runroot "$TMPDIR/run" --storage-driver overlay "$@"; }

# A build that was interrupted leaves containers, and each build of changed sources adds a dozen images.
buildah rm --all
if (($(buildah images --all --quiet | wc -l) > 200)); then buildah rmi --all --force; fi
buildah inspect --type image docker.io/library/node:24-slim >/dev/null 2>&1 ||
  buildah pull --quiet --signature-policy policy.json "docker-archive:$base"

buildah build --signature-policy policy.json --isolation chroot --layers --pull-never --format docker \
  --volume "$npm_cache:/root/.npm" --volume "$PWD/npmrc:/root/.npmrc:ro" --volume "$PWD/ca.pem:/root/ca.pem:ro" \
  --file "$context/infra/Dockerfile" --tag "$tag" "$context"
buildah push --quiet --signature-policy policy.json "$tag" "docker-archive:$out:$tag"
