#!/bin/bash
# Writes the fixtures of a new format version with the varve on PATH:
#   e2e/testdata/formats/write.sh VERSION
# It uses the default ports, so nothing else may.
set -euo pipefail
out=$(cd "$(dirname "$0")" && pwd)/$1
mkdir "$out"

at() { echo "--timestamp=2027-01-01T00:00:0$1Z"; }

for volume in pebble bbolt fs; do
	cd "$(mktemp -d)"
	varve serve --store 'shop/**' --history --volume $volume --data data &
	until varve status >/dev/null 2>&1; do sleep 0.1; done
	for key in till gone purged aisle/1 price/1; do
		varve put shop/$key first "$(at 1)"
	done
	varve put shop/till '{"total":2}' --encoding application/json "$(at 2)"
	printf '\0\377' | varve put shop/bytes - --encoding 'image/png;schema' "$(at 2)"
	varve delete shop/gone "$(at 3)"
	varve delete shop/purged --purge "$(at 3)"
	varve delete 'shop/aisle/**' "$(at 4)"
	varve put 'shop/price/*' sale "$(at 5)"
	[ $volume != pebble ] || varve backup "$out/backup.varve"
	kill $! && wait $!
	tar --owner=0 --group=0 --numeric-owner -czf "$out/$volume.tar.gz" data
done

# What the test expects, after its two late puts.
varve serve --store 'shop/**' --history --volume fs --data data &
until varve status >/dev/null 2>&1; do sleep 0.1; done
varve put shop/gone late "$(at 2.5)"
varve put shop/aisle/late late "$(at 2.5)"
varve export 'shop/**' --history >"$out/export.jsonl"
kill $! && wait $!
