# An operator's life with the package, under systemd. `make test-service` runs it in debian-guest.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -u numapool -n 30 --no-pager' ERR
config=/etc/numapool/numapool.toml
data=/var/lib/numapool

step() { echo "== $*"; }
is() { [ "$1" = "$2" ] || { echo "got '$1', not '$2'"; false; }; }
has() { [[ $1 == *"$2"* ]] || { echo "no '$2' in: $1"; false; }; }
# Gives what a command that must fail has printed.
refusal() { if "$@" 2>&1; then echo "'$*' did not fail" >&2; return 1; fi; }
fails() { refusal "$@" > /dev/null; }
eventually() {
  local end=$((SECONDS + 90))
  until eval "$1" &> /dev/null; do
    ((SECONDS < end)) || { echo "gave up waiting for: $1"; return 1; }
    sleep 0.3
  done
}
# Usage: manual TEXT. Runs the block of operations.md that holds TEXT, except the build.
manual() {
  local block
  block=$(awk -v RS='```' -v text="$1" '/^sh\n/ && index($0, text) { print substr($0, 4) }' operations.md)
  has "$block" "$1"
  bash -e -c "${block#make deb}"
}
unit() { systemctl show --value -p "$1" numapool; }
logged() { eventually "journalctl -u numapool -o cat -p $1..$1 | grep ${2@Q}"; }
metric() { curl -s 127.0.0.1:9307/metrics | awk -v name="numapool_$1" '$1 == name { print $2 }'; }
readyz() { curl -so /dev/null -w '%{http_code}' 127.0.0.1:9307/readyz; }
sql() { mariadb --defaults-file=$data/root.cnf -h 127.0.0.1 -P 3307 -N "$@"; }
rows() { sql -e 'SELECT COUNT(*) FROM app.t'; }
edit() { sed -E "$1" shipped.toml > $config; }
quiet_apt() { apt-get -y -qq -o Dpkg::Use-Pty=0 "$@"; }

step "install, as the manual says"
mkdir -p target/debian && mv ./*.deb target/debian
EDITOR=true manual "apt install" > /dev/null < /dev/null
cp $config shipped.toml
is "$(readyz)" 200
is "$(dpkg --verify numapool)" ""
has "$(man numapool-user-add)" --read-write
has "$(bash -c '. /usr/share/bash-completion/completions/numapool
  COMP_WORDS=(numapool top) COMP_CWORD=1; _numapool numapool top numapool; echo $COMPREPLY')" topology
systemd-analyze security --threshold=20 numapool | tail -n 1

step "pins, pages and limits in the sandbox"
sql -e "CREATE DATABASE app; CREATE TABLE app.t (id INT PRIMARY KEY, v CHAR(200))"
echo "INSERT INTO app.t VALUES $(seq -s, -f "(%g, '%%')" 5000 | sed "s/%/$(printf '%0200d' 0)/g")" | sql
systemctl daemon-reload
for node in 0 1; do
  is "$(metric "lost_pins_total{node=\"$node\"}")" 0
  (($(metric "table_resident_bytes{node=\"$node\"}") > 250000))
done
is "$(metric refused_binds_total)" 0
process=/proc/$(unit MainPID)
has "$(cat "$process"/task/*/status)" $'Cpus_allowed_list:\t0-1'
has "$(cat "$process"/task/*/status)" $'Cpus_allowed_list:\t2-3'
(($(metric process_max_fds) > 20000))
systemctl set-property --runtime numapool MemoryMax=400M
systemctl daemon-reload
systemctl reload numapool
is "$(metric memory_limit_bytes)" $((300 << 20))
is "$(metric connections_limit)" 200

step "users"
manual "user add" < <(yes secret1)
mariadb -u loader -psecret1 -h 127.0.0.1 -P 3307 -e 'DELETE FROM app.t WHERE id = 0'
echo secret2 | sudo -u numapool numapool user --config $config add reader
systemctl reload numapool
mariadb -u reader -psecret2 -h 127.0.0.1 -P 3307 app < /dev/null
is "$(find $data ! -user numapool -o -perm /077)" ""
has "$(NUMAPOOL_CONFIG=$config refusal sudo numapool user add lost <<< secret3)" "--config $config"
[ ! -e numapool-data ]

step "a reload fails whenever the server refuses it"
edit 's/^# reserved_cpus.*/workers_per_node = 1/'
systemctl reload numapool
is "$(metric 'workers{node="1"}')" 1
refused() {
  fails systemctl reload numapool
  has "$(unit StatusText)" "$1"
  logged err "$1"
  is "$(rows)" 5000
}
edit 's/^listen/lissen/'
refused lissen
edit 's/^# reserved_cpus.*/reserved_cpus = "2-3"/'
refused "needs a restart"
edit ''
chmod 644 $data/users.toml
refused "chmod 600"
chmod 600 $data/users.toml
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=192.0.2.1 \
  -addext subjectAltName=IP:192.0.2.1 -keyout key.pem -out certificate.pem 2> /dev/null
cp -p key.pem certificate.pem /etc/numapool
tls='s/^# (\[server.tls|certificate =|key =)/\1/'
edit "$tls"
refused "key.pem: Permission denied"

step "TLS, on an address that comes up late"
manual "key.pem"
edit "$tls; s/127.0.0.1:3307/192.0.2.1:3307/"
systemctl reload numapool
has "$(unit StatusText)" '`listen` needs a restart'
logged warning "needs a restart"
fails systemctl restart numapool
logged err "cannot listen on 192.0.2.1"
# systemd's default is to give up after five.
eventually '(($(unit NRestarts) > 5))'
ip address add 192.0.2.1/32 dev lo
eventually 'systemctl is-active numapool'
sql -h 192.0.2.1 --ssl-ca=certificate.pem --ssl-verify-server-cert app < /dev/null
has "$(refusal sql -h 192.0.2.1 --skip-ssl < /dev/null)" 3159

step "another data directory"
for volatile in /tmp /var/tmp /dev/shm; do
  edit "s|$data|$volatile/data|"
  fails systemctl restart numapool
  logged err "error: .*$volatile/data"
done
manual /srv/numapool
edit "s|$data|/srv/numapool|"
systemctl restart numapool
data=/srv/numapool sql -e 'CREATE DATABASE elsewhere'

step "a slow start"
systemctl stop numapool
edit 's/^# drain_notice.*/drain_notice = "4s"/'
# Reading a pipe holds the start for as long as the test likes.
mv $data/users.toml .
mkfifo -m 600 $data/users.toml && chown numapool $data/users.toml
systemctl start --no-block numapool
eventually '[ "$(readyz)" = 503 ]'
is "$(unit ActiveState) $(unit TimeoutStartUSec)" "activating infinity"
timeout 90 dd if=users.toml of=$data/users.toml status=none
eventually 'systemctl is-active numapool'
mv users.toml $data

step "a stop under load, with a drain longer than the unit's timeout"
mkdir -p /run/systemd/system/numapool.service.d
printf '[Service]\nTimeoutStopSec=2\n' > /run/systemd/system/numapool.service.d/short.conf
systemctl daemon-reload
for client in 1 2; do (yes 'SELECT MAX(v) FROM app.t;' | sql &> "answers$client" || true) & done
eventually '[ -s answers1 ] && [ -s answers2 ]'
systemctl stop numapool
is "$(unit Result) $(unit ExecMainStatus)" "success 0"
wait
rm -r /run/systemd/system/numapool.service.d
systemctl daemon-reload

step "kill -9"
edit ''
systemctl start numapool
sql -e "INSERT INTO app.t VALUES (0, 'last')"
kill -9 "$(unit MainPID)"
eventually '[ "$(rows)" = 5001 ]'
eventually 'systemctl is-active numapool'
systemctl reload numapool

step "a backup and a check"
manual "numapool backup"
manual "numapool check" | grep 'app.t: 5001 rows'
sql -e 'DROP DATABASE app'
edit "s|$data|/srv/backups/monday|"
systemctl restart numapool
is "$(rows)" 5001
edit ''
systemctl stop numapool
rm -r $data && mv /srv/backups/salvaged $data
systemctl start numapool
is "$(rows)" 5001

step "a dump, and the journal"
mariadb-dump --defaults-file=$data/root.cnf -h 127.0.0.1 -P 3307 --skip-ssl --single-transaction --databases app > app.sql
sql -e 'DROP DATABASE app'
sql < app.sql
is "$(rows)" 5001
logged info '^ *INFO ready'
logged info 'numapool is ready'
fails grep -e secret1 -e "$(sed -n 's/^password=//p' $data/root.cnf)" <(journalctl -u numapool)

step "upgrades"
dpkg-deb --raw-extract target/debian/*.deb newer
sed -i 's/^Version: .*/&.1/' newer/DEBIAN/control
dpkg-deb -Znone --build newer newer.deb > /dev/null
before=$(unit MainPID)
edit 's/^listen/lissen/'
has "$(quiet_apt install --reinstall ./target/debian/*.deb 2>&1)" "was not restarted"
is "$(unit MainPID)" "$before"
edit '$a # mine'
quiet_apt install ./newer.deb &> /dev/null
[ "$(unit MainPID)" != "$before" ]
is "$(rows) $(unit UnitFileState) $(tail -n 1 $config)" "5001 enabled # mine"

step "remove, purge and install again"
quiet_apt remove numapool > /dev/null
fails pgrep -x numapool
is "$(unit LoadState)$(find /etc/systemd -name 'numapool*')" not-found
[ -f $config ]
quiet_apt purge numapool &> /dev/null
[ ! -e $config ]
quiet_apt install ./newer.deb &> /dev/null
is "$(unit ActiveState)" inactive
systemctl start numapool
is "$(rows)" 5001
step "passed"
