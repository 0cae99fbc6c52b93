# A tag such as v1.1.0 makes a release, with the program for each system in the layout that `cargo binstall` expects.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Ubuntu on offer, so that the program starts with an older glibc too.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: cargo build --locked --profile dist --package flyball-cli --features postgres --target "$TARGET"
      - name: Try it, and pack it
        run: |
          program="target/$TARGET/dist/flyball"
          test "$("$program" --version)" = "flyball ${GITHUB_REF_NAME#v}"
          "$program" demo "$RUNNER_TEMP/demo"
          .ci/pack "$program" "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: flyball-cli-${{ matrix.target }}.tgz
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tgz > SHA256SUMS
          docs="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/"
          awk '/^## /{ n++ } n == 1' CHANGELOG.md | sed "s|](docs/|]($docs|g" > notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md SHA256SUMS ./*.tgz
