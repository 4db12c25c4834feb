'use strict'
// Prints the answers to the job's `query`, for an install by another package manager. `options` are as npm's would be.
const { answerQuery } = require('./sandbox/answers.js')
const { job } = require('./sandbox/job.js')

answerQuery(job.query, job.options).then((answers) => process.stdout.write(JSON.stringify(answers)))
