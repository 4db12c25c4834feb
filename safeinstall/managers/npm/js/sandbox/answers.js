'use strict'
const { findPublished, findListings } = require('./published.js')
const { gatherHistories } = require('./releases.js')

// Finds out what the gate wants to know before scripts run. See `query_json` and `parse_answers` in messages.py.
async function answerQuery ({ wanted, questions, toList }, npmOptions) {
  return {
    histories: await gatherHistories(wanted, npmOptions),
    answers: await findPublished(questions, npmOptions),
    listings: await findListings(toList, npmOptions),
  }
}

module.exports = { answerQuery }
