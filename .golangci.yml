version: "2"

run:
  tests: true
  build-tags: [e2e]
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports point down the layers of docs/internals/architecture.md.
    depguard:
      rules:
        routing:
          files: ["**/routing/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/phx-grid/phx/, desc: routing is the lowest layer}]
          allow:
            - github.com/phx-grid/phx/routing
            - github.com/phx-grid/phx/internal/cond
            - github.com/phx-grid/phx/internal/token
            - github.com/phx-grid/phx/internal/wire
        discovery:
          files: ["**/discovery/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/phx-grid/phx/, desc: discovery builds on routing alone}]
          allow:
            - github.com/phx-grid/phx/discovery
            - github.com/phx-grid/phx/routing
            - github.com/phx-grid/phx/internal/cond
            - github.com/phx-grid/phx/internal/token
            - github.com/phx-grid/phx/internal/wire
        space:
          files: ["**/internal/space/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/phx-grid/phx/, desc: spaces know nothing of jobs or nodes}]
          allow:
            - github.com/phx-grid/phx/discovery
            - github.com/phx-grid/phx/routing
            - github.com/phx-grid/phx/internal/cond
            - github.com/phx-grid/phx/internal/token
            - github.com/phx-grid/phx/internal/wire
            - github.com/phx-grid/phx/internal/admin/inspect
            - github.com/phx-grid/phx/internal/space
        job:
          files: ["**/internal/job/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/phx-grid/phx/, desc: jobs know nothing of nodes or hosts}]
          allow:
            - github.com/phx-grid/phx/discovery
            - github.com/phx-grid/phx/routing
            - github.com/phx-grid/phx/internal/cond
            - github.com/phx-grid/phx/internal/token
            - github.com/phx-grid/phx/internal/wire
            - github.com/phx-grid/phx/internal/admin/inspect
            - github.com/phx-grid/phx/internal/files
            - github.com/phx-grid/phx/internal/job
            - github.com/phx-grid/phx/internal/space
            - github.com/phx-grid/phx/vnode
        jobs' shared part:
          files: ["**/internal/job/**", "!**/internal/job/cellexec/**", "!**/internal/job/engine/**", "!**/internal/job/taskengine/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/phx-grid/phx/internal/job/cellexec, desc: every model builds on this part}
            - {pkg: github.com/phx-grid/phx/vnode/cell, desc: every model builds on this part}
        apps:
          files: ["**/apps/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/phx-grid/phx/, desc: an app needs only vnode}]
          allow:
            - github.com/phx-grid/phx/apps
            - github.com/phx-grid/phx/internal/files
            - github.com/phx-grid/phx/vnode
        examples:
          files: ["**/examples/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/phx-grid/phx/, desc: an example needs only the public API}]
          allow:
            - github.com/phx-grid/phx/apps/lu
            - github.com/phx-grid/phx/phoenix
            - github.com/phx-grid/phx/vnode
    errcheck:
      # Printing to a terminal or a buffer has nowhere to report a failure.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    govet:
      enable:
        - nilness
        - unusedwrite
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    rules:
      # Closing is often the last step of giving up. Where a Close commits
      # data, check it all the same.
      - linters: [errcheck]
        text: Error return value of `.*Close` is not checked
      # Methods that only satisfy an interface need no comment of their own.
      - linters: [revive]
        path: (^|/)(internal|routing)/
        text: "exported: exported method"

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
