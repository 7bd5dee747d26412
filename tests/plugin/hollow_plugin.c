/* A plugin whose manifest the test supplies. With HOLLOW_NO_ENTRY it is no plugin, and with HOLLOW_UNRESOLVED it
 * needs a function that nothing defines. */
#include <framering/plugin.h>

const framering_plugin_manifest* hollow_manifest;

#if defined(HOLLOW_UNRESOLVED)
const framering_plugin_manifest* function_of_a_forgotten_library(void);
const framering_plugin_manifest* framering_plugin(void) { return function_of_a_forgotten_library(); }
#elif !defined(HOLLOW_NO_ENTRY)
const framering_plugin_manifest* framering_plugin(void) { return hollow_manifest; }
#endif
