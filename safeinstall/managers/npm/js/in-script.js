'use strict'
// The patches for an npm that a script starts. In the project's own scripts they send each install to safeinstall.
//
// Nothing rests on them: they run among the script's own code, in a sandbox with no network. So none is confirmed.
const { hasGate } = require('./script/gate.js')

require('./script/settings.js')

if (hasGate) {
  require('./script/installs.js')
  require('./script/programs.js')
}
