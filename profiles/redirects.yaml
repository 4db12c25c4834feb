# Where well-known hosts send a download on to. A script that is refused the first host never learns of the next,
# so a hold offers them together. Nothing here is granted unasked.
github.com: [
  release-assets.githubusercontent.com, objects.githubusercontent.com, raw.githubusercontent.com, codeload.github.com,
]
