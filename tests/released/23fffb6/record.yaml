project:
  mode: '755'
project/node_modules:
  mode: '755'
project/node_modules/.bin:
  mode: '755'
project/node_modules/.bin/tool:
  link: ../tool/cli.sh
project/node_modules/.package-lock.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "lockfileVersion": 3,
      "requires": true,
      "packages": {
        "node_modules/tool": {
          "version": "1.0.0",
          "integrity": "sha512-AErYbCnXilt7hiwgs0JzuF8k+w0TzW0rNPK1gD31m2lBPXegUY5yGCk5p4mW2lYMHgr3SAWP+/XvSIMUPH3zYA==",
          "hasInstallScript": true,
          "bin": {
            "tool": "cli.sh"
          }
        }
      }
    }
project/node_modules/.safeinstall-record:
  mode: '644'
  text: |
    75500de3275e273cb8a3df45ee12b9c7de7a131ff3256bdd28528eb3367e7c7e
    {"bins":["node_modules/.bin/tool"],"changes":{"node_modules/.package-lock.json":"file:eebd74ec774f038e814975306888f2bf6960ff6dc48b6c046f24e62e2723a7e0","node_modules/tool/built.txt":"file:56f6e6304d02d413bb7d5d463ac5cdc58551266dc7269b467fc385815f39b913","node_modules/tool/tool.1":"absent"},"flags":["--install-links=false","--install-strategy=hoisted","--legacy-peer-deps=false","--bin-links=true"],"found":{},"inherited":[],"left_out":[],"packages":{"node_modules/tool":"1.0.0"},"packed":{},"version":1}
project/node_modules/tool:
  mode: '755'
project/node_modules/tool/built.txt:
  mode: '644'
  text: |
    built
project/node_modules/tool/cli.sh:
  mode: '755'
  text: |
    #!/bin/sh
    echo "tool 1.0.0 $*"
    exit ${CODE:-0}
project/node_modules/tool/index.js:
  mode: '644'
  text: |
    module.exports = "tool@1.0.0";
project/node_modules/tool/package.json:
  mode: '644'
  text: |-
    {
      "name": "tool",
      "version": "1.0.0",
      "bin": {
        "tool": "cli.sh"
      },
      "man": [
        "tool.1"
      ],
      "scripts": {
        "postinstall": "echo built > built.txt; rm tool.1"
      }
    }
project/package-lock.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "lockfileVersion": 3,
      "requires": true,
      "packages": {
        "": {
          "name": "app",
          "version": "1.0.0",
          "dependencies": {
            "tool": "^1.0.0"
          }
        },
        "node_modules/tool": {
          "version": "1.0.0",
          "integrity": "sha512-AErYbCnXilt7hiwgs0JzuF8k+w0TzW0rNPK1gD31m2lBPXegUY5yGCk5p4mW2lYMHgr3SAWP+/XvSIMUPH3zYA==",
          "hasInstallScript": true,
          "bin": {
            "tool": "cli.sh"
          }
        }
      }
    }
project/package.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "dependencies": {
        "tool": "^1.0.0"
      }
    }
home/.local/state/safeinstall/key:
  mode: '600'
  text: not-a-real-key-only-for-the-upgrade-tests
home/tool.tgz:
  mode: '644'
  gzip: !!binary |
    H4sIAAAAAAACAwF5AYb+H4sIAAAAAAAAA+3WQUvDMBgG4J37K2L1JJoldt1gQxFU8CDsspt46Lrg
    om1TmkwKo//dtN0oTmSXtZPxPpeUL2lSWt40aRB+Bu+iH0aS6mWvFcwa+X7VWrstY/6ouS7rnA18
    1iOsncf5aaVNkNnlu1jrHzo/689l0tdLR4RLRVyjVEQ4ZZSRi0vXEbk05GL9MH18Gl+zwjn248KB
    pZv8y2Qhcvqh21ijDPVwMPg7/95u/rndE5D/LsRqsYoEFXmqMqPJbb0D3Fc7gDtB3k/dNv+b1u4A
    Kjn0GvvyfzP8lf+h5yH/XVg7hLhJEAt3XEffvSorXyLTUiVlsd4Kqqo9KdhKeQvZDLb99cnRtcWi
    GhQH5aDXZhDlZedb1anDTKZGN7OkShuZ2G8QVZNVh5D5SkaG3NUtNbmZkCwmzVSFUxz7tZ2Mbf7r
    t9vOGnv//9zbPf97I478d4HOnslsOn0hHP96AAAAAAAAAAAAAACAU/ANENihVwAoAAAjCt8oeQEA
    AA==
