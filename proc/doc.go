// Package proc is the vocabulary that Muster's parts and clients share: process
// names and contact URIs in Open MPI's spellings, typed values, and the map
// from a job's ranks to the daemons that run them.
//
// It does no I/O, so the state machine may import it.
package proc
