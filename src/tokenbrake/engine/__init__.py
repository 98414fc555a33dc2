"""One call's life. Events come in from the proxy and commands go out; nothing here knows Envoy's types.

gate        request headers: meter this call, let it pass, or refuse it
call        the request body, in order:
  proposal    parse it, name its payer (`accounts`), and price each way of serving it (`offers`)
  admission   one script holds room in every budget; `outage` stands in while Redis is away
  ruling      weigh the store's answer and the loop detectors
  rewriting   edit the request to match
flight      the reply: count it as it goes by (`output`), and cut a stream that must end
closing     one script settles the call, once, on every exit (`billing`; `jobs` for background calls)
waves       on a busy worker, requests and settlements each wait a moment, to go together
aside       work on large inputs, off the event loop
keeper      in the background: renew leases, obey stops, sweep up after dead sidecars
"""
