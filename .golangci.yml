version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # The command's messages have nowhere else to report a failure.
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
        - name: error-strings
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    # No presets: they would hide missing doc comments and unchecked Close and
    # Remove calls, which in a storage engine must be ignored on purpose.
    rules:
      - path: (_test\.go$|^examples/)
        linters: [errcheck]
        source: ^\s*defer .*\b(Close|Remove|RemoveAll)\(
      # Examples use log.Fatal to stay short.
      - path: (example.*_test\.go$|^examples/)
        linters: [gocritic]
        text: exitAfterDefer

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/furrow/furrow

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
