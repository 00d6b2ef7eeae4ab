# Installs the servers and the browsers that tests start, and says where they are. Source it to run every test locally.

programs="${XDG_CACHE_HOME:-$HOME/.cache}/threadwire"

missing=()
for pair in redis-server:redis-server nginx:nginx-light chromium:chromium firefox-esr:firefox-esr openssl:openssl promtool:prometheus initdb:postgresql pgbouncer:pgbouncer; do
  program=${pair%%:*}
  command -v "$program" >/dev/null || compgen -G "/usr/lib/postgresql/*/bin/$program" >/dev/null || missing+=("${pair##*:}")
done
# Tests measure how Chinese text is laid out.
[ -n "$(fc-list :lang=zh 2>/dev/null)" ] || missing+=(fonts-noto-cjk)
if [ "${#missing[@]}" -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
fi

from_conda_forge() {
  local name=$1 program=$2
  shift 2
  [ -x "$programs/$name/bin/$program" ] || micromamba create -q -y -p "$programs/$name" -c conda-forge "$@" >/dev/null
}
from_conda_forge redis8 redis-server 'redis-server>=8,<9'
from_conda_forge valkey valkey-server valkey-server
from_conda_forge kubernetes kube-apiserver kubernetes-server kubernetes-client etcd kustomize docker-compose

# Root runs Postgres as another user, who cannot enter root's home.
shared=$([ "$EUID" = 0 ] && echo /var/cache/threadwire || echo "$programs")
programs=$shared from_conda_forge postgres initdb postgresql

export NEWEST_POSTGRES_BIN="$shared/postgres/bin"
export REDIS8_SERVER="$programs/redis8/bin/redis-server"
export VALKEY_SERVER="$programs/valkey/bin/valkey-server"
export PATH="$PATH:$programs/kubernetes/bin"
