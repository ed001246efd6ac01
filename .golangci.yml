version: "2"

run:
  build-tags: [peer, influxdb2]
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    errorlint:
      comparison: false
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
