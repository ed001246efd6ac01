module github.com/varve-io/varve

go 1.26
